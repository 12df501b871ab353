//! Reads pipeline files.
