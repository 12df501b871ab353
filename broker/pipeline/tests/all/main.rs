//! Pipelines, through the crate's public API.

mod fates;
mod parcels;
mod stand_in;
