//! Weirlog's bundled plugins, as built WebAssembly modules.
