//! The binary interface between Weirlog and its plugins.
