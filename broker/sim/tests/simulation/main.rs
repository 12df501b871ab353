//! Seeded runs, and named scenarios on the same harness.

mod cleaner_model;
mod scenarios;
mod seeds;
mod transactions;
