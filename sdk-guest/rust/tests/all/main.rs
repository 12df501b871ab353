//! The SDK's native half. Its guest half is tested by the runtime, through the bundled modules.

#![forbid(unsafe_code)]

mod config;
mod json;
mod uuid;
