//! Native stand-ins for plugins. They go by a record's value:
//!
//! - one that starts with `bad` is rejected, and one that starts with `drop` is dropped;
//! - the whole value is its id;
//! - one that starts with a digit goes to that partition, moved on by the stage's config.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use weirlog_abi::host::{Call, Record, Verdict, Verdicts};
use weirlog_abi::{Fields, Kind};
use weirlog_pipeline::{
    DedupSpec, LimitsSpec, Listener, OnError, PipelineSpec, Policy, PolicyLoader, Scope, StageSpec,
    TopicSpec,
};
use weirlog_server::admin::module_hash;

pub const MODULE: &[u8] = b"a stand-in";

#[derive(Default)]
pub struct Plugins {
    calls: Arc<AtomicUsize>,
    is_faulty: Arc<AtomicBool>,
}

impl Plugins {
    pub fn calls(&self) -> usize {
        self.calls.load(SeqCst)
    }

    pub fn set_faulty(&self, is_faulty: bool) {
        self.is_faulty.store(is_faulty, SeqCst);
    }
}

struct StandIn {
    plugins: Plugins,
    shift: u32,
}

impl PolicyLoader for Plugins {
    fn load(
        &self,
        _: &str,
        _: Kind,
        stage: &StageSpec,
        _: &[u8],
        _: Option<Listener>,
    ) -> Result<Arc<dyn Policy>, Box<dyn Error + Send + Sync>> {
        let plugins = Plugins { calls: self.calls.clone(), is_faulty: self.is_faulty.clone() };
        Ok(Arc::new(StandIn { plugins, shift: stage.config.parse()? }))
    }
}

impl Policy for StandIn {
    fn fields(&self) -> Fields {
        Fields::VALUE
    }

    fn call(&self, call: Call<'_>, records: &[Record<'_>], out: &mut Verdicts) {
        self.plugins.calls.fetch_add(1, SeqCst);
        out.clear();
        for value in records.iter().map(|record| record.value.unwrap_or(b"tombstone")) {
            out.push(match call {
                _ if self.plugins.is_faulty.load(SeqCst) => Verdict::Fault("it trapped"),
                Call::Validate if value.starts_with(b"bad") => Verdict::Reject("it is bad"),
                Call::Validate if value.starts_with(b"drop") => Verdict::Drop,
                Call::Identify => Verdict::Id(value),
                Call::Place { partitions, .. } if value[0].is_ascii_digit() => {
                    Verdict::Partition((u32::from(value[0] - b'0') + self.shift) % partitions)
                }
                _ => Verdict::Pass,
            });
        }
    }
}

/// The topic `t`, with one partition and no pipeline.
pub fn plain() -> TopicSpec {
    TopicSpec { name: "t".into(), ..TopicSpec::default() }
}

/// The topic `t`, with two partitions, every stage, and the dead-letter topic `dead`.
pub fn piped() -> TopicSpec {
    piped_with(|_| {})
}

pub fn piped_with(change: impl FnOnce(&mut PipelineSpec)) -> TopicSpec {
    let stage = StageSpec {
        plugin: "stand-in".into(),
        module: module_hash(MODULE),
        config: "0".into(),
        on_error: OnError::DeadLetter,
        limits: LimitsSpec::default(),
    };
    let mut pipeline = PipelineSpec {
        dead_letter: Some(stage.clone()),
        dedup: Some(DedupSpec { stage: stage.clone(), window_ms: 3_600_000, scope: Scope::Topic }),
        partitioner: Some(stage),
        dead_letter_topics: vec!["dead".into()],
        ..PipelineSpec::default()
    };
    change(&mut pipeline);
    TopicSpec { partitions: Some(2), pipeline: Some(pipeline), ..plain() }
}
