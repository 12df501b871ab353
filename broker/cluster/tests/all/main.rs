//! Each state machine by itself.

mod access;
mod configure;
mod delivery;
mod elections;
mod groups;
mod isolation;
mod isr;
mod liveness;
mod metadata;
mod moves;
mod producers;
mod redrive;
mod settings;
mod support;
mod transactions;
