//! Weirlog's WebAssembly host.
