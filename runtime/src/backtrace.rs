//! Names the functions that a guest was in when it failed.

use std::fmt::Write;

use wasmtime::{FrameInfo, WasmBacktrace};

use crate::text::printable;

pub(crate) const MAX_FRAMES: usize = 24;
const MAX_FRAME_BYTES: usize = 200;

/// How the functions begin that only carry out a panic, in Rust and in the SDKs.
const PANIC_MACHINERY: [&str; 9] = [
    "__rust",
    "rust_",
    "std::panicking",
    "std::process::abort",
    "std::rt",
    "std::sys",
    "core::panicking",
    "abi.panic",
    "sdk/console/panic",
];

/// A frame as the guest itself words it.
pub(crate) fn frame(text: &[u8]) -> String {
    printable(text, MAX_FRAME_BYTES).into()
}

/// The frames that the engine saw, innermost first.
pub(crate) fn of(error: &wasmtime::Error) -> Vec<String> {
    let frames = error.downcast_ref().map_or(&[][..], WasmBacktrace::frames);
    let is_machinery = |name: &String| PANIC_MACHINERY.iter().any(|it| name.starts_with(it));
    frames.iter().map(name).skip_while(is_machinery).take(MAX_FRAMES).collect()
}

fn name(of: &FrameInfo) -> String {
    let Some(symbol) = of.func_name() else { return format!("function {}", of.func_index()) };
    let mut name = Bounded(String::new());
    // It fails only at the bound.
    let _ = write!(name, "{:#}", rustc_demangle::demangle(&printable(symbol.as_bytes(), 1024)));
    frame(name.0.as_bytes())
}

/// Stops a symbol whose back references make it grow without end.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, piece: &str) -> std::fmt::Result {
        self.0.push_str(piece);
        if self.0.len() < MAX_FRAME_BYTES { Ok(()) } else { Err(std::fmt::Error) }
    }
}
