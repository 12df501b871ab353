//! Write Weirlog plugins in Rust.
