//! The runtime against hand-written guests, and the committed modules through the runtime.

mod backtraces;
mod bundled;
mod cache;
mod calls;
mod cleaners;
mod components;
mod faults;
mod garbage;
mod guest;
mod loading;
mod wasi;
