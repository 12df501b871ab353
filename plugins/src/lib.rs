//! Weirlog's bundled plugins, as built WebAssembly modules.
//!
//! Their sources are in `guests/`, and CI fails unless those build to exactly these bytes.

use weirlog_abi::Kind;

/// A plugin that a pipeline file names as `builtin:NAME`.
#[derive(Clone, Copy)]
pub struct Builtin {
    /// Its name, without `builtin:`.
    pub name: &'static str,
    /// The stage that it is for.
    pub kind: Kind,
    /// The module.
    pub module: &'static [u8],
}

macro_rules! builtin {
    ($name:literal, $kind:ident) => {
        Builtin {
            name: $name,
            kind: Kind::$kind,
            module: include_bytes!(concat!("../dist/", $name, ".wasm")),
        }
    };
}

/// A static, so that a binary holds each module once however many crates name [`ALL`].
static BUILTINS: [Builtin; 13] = [
    builtin!("murmur2", Partitioner),
    builtin!("json-field", Partitioner),
    builtin!("hot-key", Partitioner),
    builtin!("jump-hash", Partitioner),
    builtin!("guid", Dedup),
    builtin!("content-hash", Dedup),
    builtin!("json-required", DeadLetter),
    builtin!("json-schema", DeadLetter),
    builtin!("consumed", Retention),
    builtin!("event-time", Retention),
    builtin!("highest-version", Compaction),
    builtin!("keep-last", Compaction),
    builtin!("erase", Compaction),
];

/// Every bundled plugin.
pub const ALL: &[Builtin] = &BUILTINS;

/// The bundled plugin with this name, given without `builtin:`.
pub fn find(name: &str) -> Option<&'static Builtin> {
    ALL.iter().find(|builtin| builtin.name == name)
}
