//! Weirlog's cluster rules, as pure state machines.
//!
//! Nothing here reads a clock, draws a random number, does I/O or iterates in a random order: the
//! same inputs give the same state on every node and in every run.

mod delivery;
pub mod groups;
mod isr;
mod liveness;
mod metadata;
mod producers;
mod redrive;
mod refusals;
pub mod settings;

pub use delivery::{Cursors, Outbox, Pending};
pub use isr::Isr;
pub use liveness::{Liveness, Sign};
pub use metadata::*;
pub use producers::{Admission, Producers, SequenceError};
pub use redrive::Redriven;
pub use refusals::Refusals;
