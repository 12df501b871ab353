//! A topic's pipeline and its numbered versions. No pipeline ever names a missing topic, and a
//! version never changes: going back to one makes another.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_records::{ModuleHash, PipelineVersion, Timestamp, TopicId};

use super::{Change, Metadata, Refusal, Topic, internal};
use crate::settings::Settings;

/// How many versions of a topic's pipeline are kept.
pub const KEPT_VERSIONS: usize = 20;
const DEAD_LETTER_RETENTION_MS: i64 = 30 * 24 * 60 * 60 * 1000;

/// The active version of a topic's pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pipeline {
    /// Its stages, in a form that only the pipeline crate reads.
    pub definition: String,
    /// Its dead-letter topics, in the definition's order. None can be deleted while it is named here.
    pub dead_letter_topics: Vec<TopicId>,
    /// Its stages that remove records.
    pub cleaners: Cleaners,
    /// As in [`PipelineRequest`].
    pub id_space: PipelineVersion,
    /// Whether the id windows have yet to learn the ids that it gives to the stored records.
    pub is_filling: bool,
    /// How often its plugins faulted in the fill. If they did, the next version fills again.
    pub unfilled: u64,
}

/// What one topic's pipeline should be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PipelineRequest {
    /// Its stages. Equal pipelines have equal definitions.
    pub definition: String,
    /// The modules that it runs.
    pub modules: Vec<ModuleHash>,
    /// The names of its dead-letter topics.
    pub dead_letter_topics: Vec<String>,
    /// Its stages that remove records.
    pub cleaners: Cleaners,
    /// The version that first derived ids as it does. Ids of different spaces never match.
    pub id_space: PipelineVersion,
    /// Whether it starts by filling the id windows from the stored records.
    pub fills: bool,
}

/// Which stages that remove records a pipeline has. A node knows this before it has loaded them, and
/// so never compacts by key in a stage's place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleaners {
    /// Whether it has a retention stage.
    pub retention: bool,
    /// Its compaction stage, as a number that changes with the stage.
    pub compaction: Option<u64>,
}

impl Cleaners {
    /// A topic says itself what holds beside a stage, and what would hold without it.
    pub(super) fn check(self, topic: &str, settings: &Settings) -> Result<(), Refusal> {
        let needs = [
            (self.retention, "retention.ms", "retention"),
            (self.compaction.is_some(), "cleanup.policy", "compaction"),
        ];
        match needs.into_iter().find(|(has, setting, _)| *has && !settings.contains_key(*setting)) {
            None => Ok(()),
            Some((_, setting, stage)) => Err(Refusal::UnstatedSetting {
                topic: topic.to_owned(),
                setting: setting.to_owned(),
                stage: stage.to_owned(),
            }),
        }
    }
}

/// One version of a topic's pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// Its number.
    pub number: PipelineVersion,
    /// The pipeline, unless this version removed it.
    pub pipeline: Option<PipelineRequest>,
    /// How it came to be.
    pub authorship: Authorship,
}

/// Who made a version, when and why.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Authorship {
    /// Who asked for it.
    pub by: String,
    /// When.
    pub at: Timestamp,
    /// Why.
    pub cause: Cause,
}

/// Why a version was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
#[expect(missing_docs, reason = "each variant's sentence names its fields")]
pub enum Cause {
    /// A file was applied.
    #[default]
    Apply,
    /// Someone went back `to` an earlier version.
    Rollback { to: PipelineVersion },
    /// The cluster went back `to` one, since plugins had `faults` on so many of these `records`.
    AutomaticRollback { to: PipelineVersion, faults: u64, records: u64 },
}

/// What a change was checked against. The default stands for a topic that does not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    id: TopicId,
    version: PipelineVersion,
    partitions: usize,
    settings: Settings,
}

/// The settings of a dead-letter topic that nobody has described.
pub fn dead_letter_settings() -> Settings {
    Settings::from([
        // Whatever the cluster's default: two dead letters may share a key.
        ("cleanup.policy".to_owned(), "delete".to_owned()),
        ("retention.ms".to_owned(), DEAD_LETTER_RETENTION_MS.to_string()),
    ])
}

impl Topic {
    /// The pipelines of the versions that are kept, newest first.
    pub fn kept_pipelines(&self) -> impl Iterator<Item = &PipelineRequest> {
        self.history.iter().rev().filter_map(|version| version.pipeline.as_ref())
    }
}

impl Metadata {
    /// What a change to this topic would be checked against now.
    pub fn basis(&self, name: &str) -> Basis {
        self.topic(name).map_or_else(Basis::default, |topic| Basis {
            id: topic.id,
            version: topic.pipeline_version,
            partitions: topic.partitions.len(),
            settings: topic.settings.clone(),
        })
    }

    /// The modules that a kept version runs.
    pub fn modules(&self) -> BTreeSet<ModuleHash> {
        let pipelines = self.topics().flat_map(|topic| topic.kept_pipelines());
        pipelines.flat_map(|pipeline| pipeline.modules.iter().copied()).collect()
    }

    /// Makes a new version, unless the topic has this pipeline already. Dead-letter topics that it
    /// creates are added to `changes`.
    pub(super) fn match_pipeline(
        &mut self,
        name: &str,
        wanted: Option<PipelineRequest>,
        authorship: &Authorship,
        changes: &mut Vec<Change>,
    ) -> Result<Option<PipelineVersion>, Refusal> {
        let mut topic = Topic::clone(self.topic(name).ok_or(Refusal::UnknownTopic)?);
        let pipeline =
            wanted.as_ref().map(|wanted| self.resolve(&topic, wanted, changes)).transpose()?;
        let essence = |pipeline: &Option<Pipeline>| {
            pipeline.clone().map(|p| (p.definition, p.dead_letter_topics, p.id_space))
        };
        if essence(&pipeline) == essence(&topic.pipeline) {
            return Ok(None);
        }
        let number = PipelineVersion(topic.pipeline_version.0 + 1);
        (topic.pipeline, topic.pipeline_version) = (pipeline, number);
        let version = Version { number, pipeline: wanted, authorship: authorship.clone() };
        topic.history.push(Arc::new(version));
        topic.history.drain(..topic.history.len().saturating_sub(KEPT_VERSIONS));
        self.topics.insert(topic.id, Arc::new(topic));
        Ok(Some(number))
    }

    /// A fill that ran under a version since replaced says nothing of its successor's.
    pub(super) fn note_filled(&mut self, id: TopicId, version: PipelineVersion, faults: u64) {
        if let Some(topic) = self.topics.get_mut(&id).filter(|t| t.pipeline_version == version)
            && let Some(pipeline) = &mut Arc::make_mut(topic).pipeline
        {
            (pipeline.is_filling, pipeline.unfilled) = (false, faults);
        }
    }

    /// Turns the names of dead-letter topics into ids, and creates those that are missing.
    fn resolve(
        &mut self,
        source: &Topic,
        wanted: &PipelineRequest,
        changes: &mut Vec<Change>,
    ) -> Result<Pipeline, Refusal> {
        internal::guard(&source.name, "cannot have a pipeline")?;
        wanted.cleaners.check(&source.name, &source.settings)?;
        let mut dead_letter_topics = Vec::new();
        for name in &wanted.dead_letter_topics {
            internal::guard(name, "cannot take dead letters")?;
            if **name == *source.name {
                return Err(Refusal::OwnDeadLetterTopic { topic: name.clone() });
            }
            if self.topic(name).is_none() {
                let factor = Some(source.replication_factor as i16);
                changes.push(self.create_reporting(name, 1, factor, dead_letter_settings())?);
            }
            dead_letter_topics.push(self.topic(name).ok_or(Refusal::UnknownTopic)?.id);
        }
        Ok(Pipeline {
            definition: wanted.definition.clone(),
            dead_letter_topics,
            cleaners: wanted.cleaners,
            id_space: wanted.id_space,
            is_filling: wanted.fills,
            unfilled: 0,
        })
    }
}
