//! The seam between the broker and whatever runs plugins. The server links no WebAssembly engine.

use std::error::Error;
use std::sync::Arc;

use weirlog_abi::host::{Call, Log, Record, Retention, Verdicts};
use weirlog_abi::{Fields, Kind};

use crate::StageSpec;

/// A loaded plugin: a pure function from records to verdicts.
pub trait Policy: Send + Sync {
    /// The parts of a record that it reads.
    fn fields(&self) -> Fields;

    /// Replaces the contents of `out` with one verdict for each record, each legal for the call. A
    /// failure is a `Verdict::Fault` on the records that caused it. It may block.
    fn call(&self, call: Call<'_>, records: &[Record<'_>], out: &mut Verdicts);

    /// Says where a log should start. It may block.
    fn retain(&self, _log: &Log<'_>) -> Retention {
        Retention::Fault("it is not a retention plugin".to_owned())
    }

    /// The fuel that it has burnt since this was last asked.
    fn take_fuel(&self) -> u64 {
        0
    }
}

/// Hears each line that a plugin logs, escaped and at a bounded rate. One that tells of a fault comes
/// with its backtrace, innermost first.
pub type Listener = Arc<dyn Fn(&str, Option<&[String]>) + Send + Sync>;

/// Turns modules into policies.
pub trait PolicyLoader: Send + Sync {
    /// Checks, compiles and configures the module of one of `topic`'s stages. It may block.
    fn load(
        &self,
        topic: &str,
        kind: Kind,
        stage: &StageSpec,
        module: &[u8],
        listener: Option<Listener>,
    ) -> Result<Arc<dyn Policy>, Box<dyn Error + Send + Sync>>;
}

/// Why a pipeline cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("topics.{topic}.{stage}: plugin {plugin:?}: {cause}")]
pub struct LoadError {
    /// The topic.
    pub topic: String,
    /// The stage, as its table is named in a pipeline file.
    pub stage: &'static str,
    /// The plugin, as the file named it.
    pub plugin: String,
    /// What went wrong.
    pub cause: String,
}

/// A stage's name in pipeline files and in dead letters.
pub fn stage_name(kind: Kind) -> &'static str {
    match kind {
        Kind::DeadLetter => "dead_letter",
        Kind::Dedup => "dedup",
        Kind::Partitioner => "partitioner",
        Kind::Retention => "retention",
        Kind::Compaction => "compaction",
    }
}
