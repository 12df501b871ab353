//! Turns a topic's metadata into the plan that its partitions follow.

use std::sync::Arc;

use weirlog_cluster::{Metadata, Topic};
use weirlog_records::TopicId;

use super::Node;
use crate::partition::{Plan, Stages};

impl Node {
    pub(super) fn plan(&self, metadata: &Metadata, topic: &Topic, stages: Stages) -> Plan {
        let last_partition =
            |id: &TopicId| Some(metadata.topic_by_id(*id)?.assignments().last()?.0);
        let dead_letter_topics =
            topic.pipeline.iter().flat_map(|pipeline| &pipeline.dead_letter_topics);
        Plan {
            config: metadata.topic_config(topic, self.id, &self.settings),
            partitions: topic.partitions.len() as u32,
            is_internal: topic.is_internal(),
            version: topic.pipeline_version,
            stages,
            cleaners: topic.pipeline.as_ref().map(|pipeline| pipeline.cleaners).unwrap_or_default(),
            dead_letter_topics: dead_letter_topics.filter_map(last_partition).collect(),
        }
    }
}

impl Plan {
    /// Whether a batch would fare the same under both.
    pub(super) fn is_same(&self, other: &Plan) -> bool {
        let same_stages = match (&self.stages, &other.stages) {
            (Stages::None, Stages::None) | (Stages::Loading, Stages::Loading) => true,
            (Stages::Broken(one), Stages::Broken(other)) => one == other,
            (Stages::Ready(one), Stages::Ready(other)) => Arc::ptr_eq(one, other),
            _ => false,
        };
        same_stages
            && (self.config, self.partitions, self.version)
                == (other.config, other.partitions, other.version)
            && self.dead_letter_topics == other.dead_letter_topics
    }
}
