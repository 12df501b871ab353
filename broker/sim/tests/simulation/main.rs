//! Seeded runs, and named scenarios on the same harness.

mod scenarios;
mod seeds;
