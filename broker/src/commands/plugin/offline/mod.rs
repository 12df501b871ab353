//! `weirlog plugin test` and `bench`: a module on a file, under the broker's runtime and with no
//! broker.

pub mod bench;
mod expected;
mod outcome;
mod sample;
mod setup;
mod summary;
pub mod test;

use std::path::PathBuf;

use weirlog_abi::Kind;
use weirlog_abi::host::Call;

use crate::commands::topic_name;
use crate::input::Pointer;

/// What to run, on what.
#[derive(clap::Args)]
#[group(skip)]
struct Args {
    /// A .wasm file, or builtin:NAME
    module: String,
    /// A .jsonl or .records.jsonl file, or - for standard input
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// Read each line as a whole record, whatever the file is called
    #[arg(long)]
    records: bool,
    /// Take each record's key from this field of its value
    #[arg(long, value_name = "POINTER")]
    key_pointer: Option<Pointer>,
    /// The plugin's config as TOML, a file that holds it, or a pipeline file [default: the
    /// pipeline.toml beside the module]
    #[arg(long, value_name = "TOML")]
    config: Option<String>,
    /// The topic to take the stage from, if the pipeline file has several
    #[arg(long, value_parser = topic_name)]
    topic: Option<String>,
    /// The topic's partition count [default: the pipeline's, or 12]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    partitions: Option<u32>,
    /// Records in a batch
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    batch: u32,
    #[command(flatten)]
    log: sample::LogArgs,
}

/// The question about each record, for every kind but retention.
fn call(kind: Kind, partitions: u32) -> Option<Call<'static>> {
    match kind {
        Kind::Partitioner => Some(Call::Place { partitions, chosen: 0 }),
        Kind::Dedup => Some(Call::Identify),
        Kind::DeadLetter => Some(Call::Validate),
        Kind::Compaction => Some(Call::Compact),
        Kind::Retention => None,
    }
}
