//! Weirlog's cluster rules, as pure state machines.
//!
//! Nothing here reads a clock, draws a random number, does I/O or iterates in a random order: the
//! same inputs give the same state on every node and in every run.

pub mod access;
pub mod coordination;
mod delivery;
pub mod groups;
mod isolation;
mod isr;
mod liveness;
mod metadata;
mod producers;
mod redrive;
mod refusals;
pub mod settings;
pub mod transactions;

pub use delivery::{Cursors, Outbox, Pending};
pub use isolation::{Abort, Isolation, MAX_ABORTS, Voided};
pub use isr::Isr;
pub use liveness::{Liveness, Sign};
pub use metadata::*;
pub use producers::{Admission, ProducerSummary, Producers, SequenceError};
pub use redrive::Redriven;
pub use refusals::Refusals;
