//! The Weirlog broker, as a library.
