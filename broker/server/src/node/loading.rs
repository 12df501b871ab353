//! Loads pipelines. One that `apply` has prepared is kept ready, so that the switch to it holds up no
//! producer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weirlog_cluster::Topic;
use weirlog_pipeline::{LoadError, Pipeline, PipelineSpec};

use super::Node;
use crate::partition::Stages;

/// One that is not kept is loaded again at its switch, from the compiled code.
const MAX_PREPARED: usize = 64;
const PREPARED_FOR: Duration = Duration::from_secs(60);

/// The pipelines that are about to become active, oldest first.
#[derive(Default)]
pub(super) struct Prepared(Mutex<VecDeque<Standby>>);

struct Standby {
    topic: String,
    definition: String,
    pipeline: Pipeline,
    since: Instant,
}

impl Prepared {
    /// Drops those whose `apply` has failed.
    pub fn expire(&self) {
        self.0.lock().retain(|standby| standby.since.elapsed() < PREPARED_FOR);
    }

    /// The topic's active pipeline, if it was prepared here.
    pub fn take(&self, topic: &Topic) -> Option<Stages> {
        let (active, mut all) = (topic.pipeline.as_ref()?, self.0.lock());
        let is_it = |it: &Standby| *it.topic == *topic.name && it.definition == active.definition;
        let place = all.iter().rposition(is_it)?;
        let pipeline = all.remove(place)?.pipeline;
        Some(Stages::Ready(Arc::new(pipeline.numbered(topic.pipeline_version, active.id_space))))
    }
}

/// What a pipeline is loaded for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To judge the topic's records.
    Work,
    /// To see what it would do. What its plugins log is not the topic's.
    Trial,
}

/// Why a pipeline was not loaded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotLoaded {
    /// It would fail on any node.
    #[error(transparent)]
    Refused(LoadError),
    /// This node cannot read one of its modules.
    #[error(transparent)]
    Unreadable(weirlog_quorum::Error),
}

impl Node {
    /// Compiles and configures a pipeline's plugins. It blocks.
    pub fn load_pipeline(
        &self,
        topic: &str,
        spec: &PipelineSpec,
        purpose: Purpose,
    ) -> Result<Pipeline, NotLoaded> {
        let mut unreadable = None;
        let id_key = self.quorum.metadata().identity().id_key;
        let loaded = Pipeline::load(topic, spec, &id_key, |kind, stage| {
            let module = (self.quorum.module(stage.module))
                .map_err(|error| unreadable.insert(error).to_string())?
                .ok_or_else(|| format!("the cluster does not hold module {}", stage.module))?;
            let listener = (purpose == Purpose::Work)
                .then(|| self.plugin_logs.listener(self.id, topic, kind, stage));
            let policy = self.loader.load(topic, kind, stage, &module, listener);
            let policy = policy.map_err(|error| error.to_string())?;
            Ok(match purpose {
                Purpose::Work => self.metrics.stages.attach(topic, kind, policy),
                Purpose::Trial => policy,
            })
        });
        loaded.map_err(|refusal| {
            unreadable.map_or(NotLoaded::Refused(refusal), NotLoaded::Unreadable)
        })
    }

    /// Loads a pipeline that is not yet active, and may `keep` it for when it is. It blocks.
    pub fn prepare(&self, topic: String, spec: &PipelineSpec, keep: bool) -> Result<(), NotLoaded> {
        let load =
            || self.load_pipeline(&topic, spec, if keep { Purpose::Work } else { Purpose::Trial });
        let has_clients_to_spare = self.view().replicas().next().is_some();
        let pipeline = if has_clients_to_spare { politely(load) } else { load() }?;
        if keep {
            let (definition, mut all) = (spec.definition(), self.prepared.0.lock());
            if all.len() == MAX_PREPARED {
                all.pop_front();
            }
            all.push_back(Standby { topic, definition, pipeline, since: Instant::now() });
        }
        Ok(())
    }

    /// Loads a topic's active pipeline. It blocks.
    pub(super) fn load_stages(&self, topic: &Topic) -> Stages {
        let Some(active) = &topic.pipeline else { return Stages::None };
        let load =
            |spec| self.load_pipeline(&topic.name, &spec, Purpose::Work).map_err(|e| e.to_string());
        match PipelineSpec::from_definition(&active.definition).and_then(load) {
            Ok(loaded) => {
                Stages::Ready(Arc::new(loaded.numbered(topic.pipeline_version, active.id_space)))
            }
            Err(cause) => {
                self.warn(format_args!(
                    "topic {} takes no records, as its pipeline cannot run: {cause}",
                    topic.name
                ));
                Stages::Broken(format!("the topic's pipeline cannot run: {cause}").into())
            }
        }
    }
}

/// Runs work that keeps a core busy for seconds on a thread that gives way to requests. The thread is
/// its own, since a priority cannot be raised again. Only Linux has one for each thread.
fn politely<T: Send>(work: impl Fn() -> T + Sync) -> T {
    /// About a tenth of a busy core, so that a saturated broker can still be given a fix.
    #[cfg(target_os = "linux")]
    const NICENESS: i32 = 10;
    let polite = || {
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(NICENESS);
        work()
    };
    std::thread::scope(|scope| match std::thread::Builder::new().spawn_scoped(scope, polite) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => work(),
    })
}
