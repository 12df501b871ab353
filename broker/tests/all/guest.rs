//! A plugin in WebAssembly text, with a place for what a test wants it to do.

/// The line that the guest's `$speak` logs.
pub const CHATTER: &str = "guest chatter";

/// A guest that passes every record, but first runs `mischief` if the value starts with `!`.
pub fn guest(kind: u32, mischief: &str) -> Vec<u8> {
    let line_bytes = CHATTER.len() + 1;
    let text = format!(
        r#"(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 32) "{CHATTER}\n")
  (func $speak
    (i32.store (i32.const 16) (i32.const 32))
    (i32.store (i32.const 20) (i32.const {line_bytes}))
    (drop (call $write (i32.const 1) (i32.const 16) (i32.const 1) (i32.const 24))))
  (func $recurse (call $recurse))
  (func (export "weirlog_v1_kind") (result i32) (i32.const {kind}))
  (func (export "weirlog_v1_buffer") (param $size i32) (result i32)
    (i32.shl (memory.grow (i32.add (i32.shr_u (local.get $size) (i32.const 16)) (i32.const 1)))
             (i32.const 16)))
  (func (export "weirlog_v1_configure") (param i32 i32 i32) (result i32) (i32.const 2))
  (func (export "weirlog_v1_call") (param $call i32)
    (local $record i32) (local $verdict i32) (local $left i32)
    (local.set $record (i32.load offset=8 (local.get $call)))
    (local.set $left (i32.load offset=12 (local.get $call)))
    (local.set $verdict (i32.load offset=20 (local.get $call)))
    (loop $next
      (i32.store (local.get $verdict) (i32.const 1))
      (if (i32.eq (i32.load8_u (i32.load offset=8 (local.get $record))) (i32.const 0x21))
        (then {mischief}))
      (local.set $record (i32.add (local.get $record) (i32.load offset=16 (local.get $call))))
      (local.set $verdict (i32.add (local.get $verdict) (i32.load offset=28 (local.get $call))))
      (br_if $next (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))))"#
    );
    wat::parse_str(text).unwrap()
}

/// Mischief that fills in the verdict with these fields.
pub fn verdict(tag: u32, number: u32, (address, length): (u32, u32)) -> String {
    ([tag, number, address, length].iter().zip([0, 4, 8, 12]))
        .map(|(field, at)| {
            format!("(i32.store offset={at} (local.get $verdict) (i32.const {field}))")
        })
        .collect()
}
