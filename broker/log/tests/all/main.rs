//! The log's behaviour, through its public API.

mod damage;
mod fixture;
mod garbage;
mod model;
mod opening;
mod replication;
mod rewriting;
