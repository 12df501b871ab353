//! Each state machine by itself.

mod delivery;
mod elections;
mod isr;
mod liveness;
mod metadata;
mod moves;
mod producers;
mod settings;
mod support;
