//! One version of a topic's pipeline, loaded and ready to run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use siphasher::sip128::SipHasher13;
use weirlog_abi::Kind;
use weirlog_records::{PipelineVersion, RecordId};

use crate::policy::stage_name;
use crate::{Cleaner, LoadError, OnError, PipelineSpec, Policy, Scope, StageSpec};

/// A topic's stages, with their plugins.
pub struct Pipeline {
    pub(crate) topic: String,
    /// Those that records pass on their way in.
    pub(crate) stages: Vec<Stage>,
    cleaners: Vec<(Kind, Cleaner)>,
    pub(crate) dead_letter_topics: Vec<String>,
    pub(crate) dedup: Option<(u64, Scope)>,
    version: PipelineVersion,
    id_hasher: SipHasher13,
    /// Sets the ids of its space apart from those of every other.
    id_mask: u128,
    records: AtomicU64,
    faults: AtomicU64,
}

pub(crate) struct Stage {
    pub kind: Kind,
    pub plugin: String,
    pub on_error: OnError,
    pub policy: Arc<dyn Policy>,
}

/// How many records a pipeline has judged, and on how many of them a plugin faulted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the type's sentence names both")]
pub struct Health {
    pub records: u64,
    pub faults: u64,
}

impl Pipeline {
    /// Loads each stage of `spec` through `load`. Ids are hashed under `id_key`.
    pub fn load(
        topic: &str,
        spec: &PipelineSpec,
        id_key: &[u8; 16],
        mut load: impl FnMut(Kind, &StageSpec) -> Result<Arc<dyn Policy>, String>,
    ) -> Result<Pipeline, LoadError> {
        let stage = |(kind, stage): (Kind, &StageSpec)| {
            let plugin = stage.plugin.clone();
            match load(kind, stage) {
                Ok(policy) => Ok(Stage { kind, plugin, on_error: stage.on_error, policy }),
                Err(cause) => Err(LoadError {
                    topic: topic.to_owned(),
                    stage: stage_name(kind),
                    plugin,
                    cause,
                }),
            }
        };
        let mut stages: Vec<_> = spec.stages().map(stage).collect::<Result<_, _>>()?;
        let cleaner = |Stage { kind, policy, .. }| {
            (kind, Cleaner { policy, max_delete: spec.cleaner(kind).and_then(|it| it.max_delete) })
        };
        let cleaners = stages.extract_if(.., |stage| spec.cleaner(stage.kind).is_some());
        Ok(Pipeline {
            cleaners: cleaners.map(cleaner).collect(),
            stages,
            dead_letter_topics: spec.dead_letter_topics.clone(),
            dedup: spec.dedup.as_ref().map(|dedup| (dedup.window_ms, dedup.scope)),
            id_hasher: SipHasher13::new_with_key(id_key),
            ..Pipeline::empty(topic)
        })
    }

    /// A pipeline that leaves every record where it is.
    pub fn empty(topic: &str) -> Pipeline {
        Pipeline {
            topic: topic.to_owned(),
            stages: Vec::new(),
            cleaners: Vec::new(),
            dead_letter_topics: Vec::new(),
            dedup: None,
            version: PipelineVersion(0),
            id_hasher: SipHasher13::new(),
            id_mask: 0,
            records: AtomicU64::new(0),
            faults: AtomicU64::new(0),
        }
    }

    /// The same plugins as this version, with their ids in this space.
    pub fn numbered(self, version: PipelineVersion, id_space: PipelineVersion) -> Pipeline {
        // Under another key, so that no id hashes to a mask.
        let (first, second) = self.id_hasher.keys();
        let masks = SipHasher13::new_with_keys(!first, second);
        Pipeline { version, id_mask: masks.hash(&id_space.0.to_le_bytes()).as_u128(), ..self }
    }

    /// Which version this is.
    pub fn version(&self) -> PipelineVersion {
        self.version
    }

    /// Its retention or its compaction stage.
    pub fn cleaner(&self, kind: Kind) -> Option<&Cleaner> {
        self.cleaners.iter().find(|(own, _)| *own == kind).map(|(_, cleaner)| cleaner)
    }

    /// How long it remembers ids, if it has a dedup stage.
    pub fn window_ms(&self) -> Option<u64> {
        self.dedup.map(|(window_ms, _)| window_ms)
    }

    /// What the window holds for these bytes from the dedup plugin.
    pub fn record_id(&self, id: &[u8]) -> RecordId {
        RecordId(self.id_hasher.hash(id).as_u128() ^ self.id_mask)
    }

    /// One of its ids, in a form that is the same in every space.
    pub fn unmasked(&self, id: RecordId) -> RecordId {
        RecordId(id.0 ^ self.id_mask)
    }

    /// How it has fared on this node.
    pub fn health(&self) -> Health {
        Health {
            records: self.records.load(Ordering::Relaxed),
            faults: self.faults.load(Ordering::Relaxed),
        }
    }

    pub(crate) fn count(&self, records: usize, faults: usize) {
        self.records.fetch_add(records as u64, Ordering::Relaxed);
        // Under `on_error = "pass"` a record may fault in more than one stage.
        self.faults.fetch_add(faults.min(records) as u64, Ordering::Relaxed);
    }

    pub(crate) fn stage(&self, kind: Kind) -> Option<&Stage> {
        self.stages.iter().find(|stage| stage.kind == kind)
    }
}
