//! Each state machine by itself.

mod delivery;
mod metadata;
mod producers;
mod settings;
mod watermark;
