//! Builds small guests from WebAssembly text, with offsets taken from docs/abi.md and not from
//! the host's own definitions.

use std::{
    io,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use weirlog_abi::{
    Kind,
    host::{Call, Record, Verdicts},
};
use weirlog_runtime::{Limits, LoadError, Plugin, Runtime};

/// Keeps what it compiles between runs, since an unoptimised compiler is slow over `json-schema`.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Runtime::new(Some(concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled-plugins").as_ref())).unwrap()
});

pub const PLACE: Call = Call::Place { partitions: 12, chosen: 3 };

/// The holes in a guest's text.
#[derive(Clone, Copy)]
pub struct Guest<'a> {
    pub kind: Kind,
    /// Imports, data and further functions. Addresses below 65,536 are free for them.
    pub items: &'a str,
    pub buffer: &'a str,
    pub configure: &'a str,
    /// Runs for each verdict, which starts as `PASS`, with `$call`, `$index`, `$record`, `$verdict`.
    pub each: &'a str,
}

pub const PARTITIONER: Guest = Guest {
    kind: Kind::Partitioner,
    items: "",
    buffer: "(drop (memory.grow (i32.add (i32.shr_u (local.get $size) (i32.const 16))
                                         (i32.sub (i32.const 2) (memory.size)))))
             (i32.const 65537)",
    configure: "(i32.const 7)",
    each: "",
};

impl Guest<'_> {
    pub fn text(self) -> String {
        let Self { kind, items, buffer, configure, each } = self;
        let kind = kind as u32;
        format!(
            r#"(module {items}
              (memory (export "memory") 2)
              (func (export "weirlog_v1_kind") (result i32) (i32.const {kind}))
              (func (export "weirlog_v1_buffer") (param $size i32) (result i32) {buffer})
              (func (export "weirlog_v1_configure")
                (param $json i32) (param $length i32) (param $refusal i32) (result i32) {configure})
              (func $row (param $table i32) (param $index i32) (result i32)
                (i32.add (i32.load (local.get $table))
                         (i32.mul (local.get $index) (i32.load offset=8 (local.get $table)))))
              (func (export "weirlog_v1_call") (param $call i32)
                (local $index i32) (local $record i32) (local $verdict i32) (local $n i32)
                (loop $next
                  (local.set $record (call $row (i32.add (local.get $call) (i32.const 8)) (local.get $index)))
                  (local.set $verdict (call $row (i32.add (local.get $call) (i32.const 20)) (local.get $index)))
                  (i32.store (local.get $verdict) (i32.const 1))
                  {each}
                  (local.set $index (i32.add (local.get $index) (i32.const 1)))
                  (br_if $next (i32.lt_u (local.get $index) (i32.load offset=24 (local.get $call)))))))"#
        )
    }

    pub fn load_with(self, config: &str, limits: Limits) -> Result<Plugin, LoadError> {
        RUNTIME.load(&wat::parse_str(self.text()).unwrap(), self.kind, config, limits, "test")
    }

    pub fn load(self) -> Plugin {
        self.load_with("{}", Limits::default()).unwrap()
    }
}

/// Text that writes a verdict from four expressions.
pub fn answer(tag: u32, number: &str, (address, length): (&str, &str)) -> String {
    format!(
        "(i32.store (local.get $verdict) (i32.const {tag}))
         (i32.store offset=4 (local.get $verdict) {number})
         (i32.store offset=8 (local.get $verdict) {address})
         (i32.store offset=12 (local.get $verdict) {length})"
    )
}

pub const ZERO: &str = "(i32.const 0)";
pub const NO_BYTES: (&str, &str) = (ZERO, ZERO);
pub const KEY: (&str, &str) =
    ("(i32.load (local.get $record))", "(i32.load offset=4 (local.get $record))");

/// Text that runs `body` for a record whose key begins with `!`.
pub fn if_marked(body: &str) -> String {
    format!("(if (i32.eq (i32.load8_u {}) (i32.const 33)) (then {body}))", KEY.0)
}

/// Items that give a guest `(call $write FD ADDRESS LENGTH)`, which returns the `errno`.
pub const WRITE: &str = r#"
    (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
    (func $write (param i32 i32 i32) (result i32)
      (i32.store (i32.const 8) (local.get 1))
      (i32.store (i32.const 12) (local.get 2))
      (call $fd_write (local.get 0) (i32.const 8) (i32.const 1) (i32.const 16)))"#;

pub fn keyed(key: &str) -> Record<'_> {
    Record { key: Some(key.as_bytes()), ..Record::default() }
}

pub fn ask(plugin: &Plugin, call: Call, records: &[Record]) -> Verdicts {
    let mut verdicts = Verdicts::default();
    plugin.call(call, records, &mut verdicts);
    assert_eq!(verdicts.len(), records.len());
    verdicts
}

/// The lines that `work` logs on this thread.
pub fn logged(work: impl FnOnce()) -> Vec<String> {
    #[derive(Clone, Default)]
    struct Sink(Arc<Mutex<Vec<u8>>>);

    impl io::Write for Sink {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    // With only a scoped subscriber, another thread that reaches a log statement first would turn
    // that statement off for every thread.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
    let sink = Sink::default();
    let writer = sink.clone();
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(move || writer.clone());
    tracing::subscriber::with_default(subscriber.finish(), work);
    str::from_utf8(&sink.0.lock()).unwrap().lines().map(String::from).collect()
}
