//! The runtime against hand-written guests, and the committed modules through the runtime.

mod bundled;
mod cache;
mod calls;
mod cleaners;
mod faults;
mod guest;
mod loading;
mod wasi;
