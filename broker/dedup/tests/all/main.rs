//! The id store, through its public API.

mod durability;
mod memory;
mod model;
mod support;
mod window;
