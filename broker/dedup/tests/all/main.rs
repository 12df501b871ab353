//! The id store, through its public API.

mod copy;
mod durability;
mod memory;
mod model;
mod support;
mod window;
