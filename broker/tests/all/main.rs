//! Black-box tests: each runs the `weirlog` program as a user would.

mod bad_input;
mod cleaned_logs;
mod cleaning_stages;
mod cluster;
mod dead_letters;
mod dedup;
mod dev;
mod examples;
mod groups;
mod guest;
mod harness;
mod hostile_plugins;
mod input_files;
mod log;
mod members;
mod pipelines;
mod plans;
mod plugin_tools;
mod plugins;
mod round_trips;
mod serve;
mod topics;
mod versions;
