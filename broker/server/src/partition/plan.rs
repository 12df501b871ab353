//! What a topic's partitions follow. A plan never changes: a write is made under one or another.

use std::sync::Arc;

use weirlog_abi::Kind;
use weirlog_cluster::Cleaners;
use weirlog_cluster::settings::TopicConfig;
use weirlog_pipeline::{Cleaner, Pipeline, Source};
use weirlog_records::{Offset, PartitionId, PartitionIndex, PipelineVersion};

use super::PartitionError;

/// What the metadata says of a topic, made ready for its partitions to use.
pub struct Plan {
    /// Its settings.
    pub config: TopicConfig,
    /// How many partitions it has.
    pub partitions: u32,
    /// Whether the cluster keeps its own state in it.
    pub is_internal: bool,
    /// The version of `stages`.
    pub version: PipelineVersion,
    /// Its pipeline.
    pub stages: Stages,
    /// Which of those stages remove records.
    pub cleaners: Cleaners,
    /// Its dead-letter topics, each as its last partition. It has some if a stage judges what is sent.
    pub dead_letter_topics: Vec<PartitionId>,
}

/// A topic's pipeline, as far as this node has got with it.
#[derive(Clone)]
pub enum Stages {
    /// It has none.
    None,
    /// It is being compiled. Producers wait: no record is judged by a version that was replaced.
    Loading,
    /// It cannot run here, for this reason.
    Broken(Arc<str>),
    /// It runs.
    Ready(Arc<Pipeline>),
}

impl Plan {
    /// Its pipeline, if that judges what is sent, or why no record can be judged now.
    pub(crate) fn pipeline(&self) -> Result<Option<&Arc<Pipeline>>, PartitionError> {
        if self.dead_letter_topics.is_empty() { Ok(None) } else { self.loaded() }
    }

    /// Its retention or its compaction stage.
    pub(super) fn cleaner(&self, kind: Kind) -> Result<&Cleaner, PartitionError> {
        let cleaner = self.loaded()?.and_then(|pipeline| pipeline.cleaner(kind));
        cleaner.ok_or(PartitionError::Busy("the stage has been removed"))
    }

    fn loaded(&self) -> Result<Option<&Arc<Pipeline>>, PartitionError> {
        match &self.stages {
            Stages::None => Ok(None),
            Stages::Loading => Err(PartitionError::Busy("the topic's pipeline is being compiled")),
            Stages::Broken(cause) => Err(PartitionError::Unavailable(cause.to_string())),
            Stages::Ready(pipeline) => Ok(Some(pipeline)),
        }
    }

    /// Its pipeline, if that is the one of this version.
    pub(crate) fn pipeline_of(
        &self,
        version: PipelineVersion,
    ) -> Result<&Arc<Pipeline>, PartitionError> {
        let wanted = self.pipeline()?.filter(|_| self.version == version);
        wanted.ok_or(PartitionError::Busy("the partition runs another version of the pipeline"))
    }

    /// In each dead-letter topic, the partition that takes the letters of the one with this index.
    pub(super) fn dead_letter_partitions(&self, index: PartitionIndex) -> Vec<PartitionId> {
        self.dead_letter_topics.iter().map(|last| letter_partition(index, *last)).collect()
    }

    pub(super) fn source<'a>(
        &self,
        partition: PartitionId,
        base: Offset,
        dead_letter_partitions: &'a [PartitionId],
    ) -> Source<'a> {
        Source { partition, partitions: self.partitions, base, dead_letter_partitions }
    }
}

/// Where a partition's dead letters go, in the topic whose last partition is `last`.
pub(crate) fn letter_partition(source: PartitionIndex, last: PartitionId) -> PartitionId {
    PartitionId { index: PartitionIndex(source.0 % (last.index.0 + 1)), ..last }
}
