//! Turns a topic's metadata into the plan that its partitions follow.

mod settings;

use std::sync::Arc;

use weirlog_cluster::{Metadata, Topic};
use weirlog_pipeline::{LoadError, Pipeline, PipelineSpec};
use weirlog_records::{PipelineVersion, TopicId};

use super::Node;
use crate::partition::{Plan, Stages};

impl Node {
    /// Compiles and configures a pipeline's plugins. It blocks.
    pub fn load_pipeline(
        &self,
        topic: &str,
        version: PipelineVersion,
        spec: &PipelineSpec,
    ) -> Result<Pipeline, LoadError> {
        Pipeline::load(
            topic,
            version,
            spec,
            &self.quorum.metadata().identity().id_key,
            |kind, stage| {
                let module = self.quorum.module(stage.module).map_err(|error| error.to_string())?;
                let module = module
                    .ok_or_else(|| format!("the cluster does not hold module {}", stage.module))?;
                self.loader.load(topic, kind, stage, &module).map_err(|error| error.to_string())
            },
        )
    }

    /// Loads a topic's active pipeline. It blocks.
    pub(super) fn load_stages(&self, topic: &Topic) -> Stages {
        let Some(active) = &topic.pipeline else { return Stages::None };
        let spec = serde_json::from_str(&active.definition)
            .map_err(|error| format!("its definition is unreadable: {error}"));
        let load = |spec| {
            self.load_pipeline(&topic.name, topic.pipeline_version, &spec)
                .map_err(|e| e.to_string())
        };
        match spec.and_then(load) {
            Ok(pipeline) => Stages::Ready(Arc::new(pipeline)),
            Err(cause) => {
                self.warn(format_args!(
                    "topic {} takes no records, as its pipeline cannot run: {cause}",
                    topic.name
                ));
                Stages::Broken(format!("the topic's pipeline cannot run: {cause}").into())
            }
        }
    }

    pub(super) fn plan(&self, metadata: &Metadata, topic: &Topic, stages: Stages) -> Plan {
        let last_partition =
            |id: &TopicId| Some(metadata.topic_by_id(*id)?.assignments().last()?.0);
        let dead_letter_topics =
            topic.pipeline.iter().flat_map(|pipeline| &pipeline.dead_letter_topics);
        Plan {
            config: metadata.topic_config(topic, self.id, &self.settings),
            partitions: topic.partitions.len() as u32,
            version: topic.pipeline_version,
            stages,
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
