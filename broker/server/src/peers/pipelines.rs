//! What nodes ask one another about pipelines.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_pipeline::{Health, PipelineSpec};
use weirlog_records::{NodeId, PipelineVersion, TopicId};
use weirlog_wire::peer::Lane;

use super::Question;
use crate::admin::{FillProgress, PluginLine};
use crate::node::{Node, NotLoaded};

/// Compile these topics' pipelines, and have those that are marked ready for a switch. The answer is
/// why one cannot run, if one cannot.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Prepare(pub Vec<(String, PipelineSpec, bool)>);

impl Question for Prepare {
    const KIND: u16 = 4;
    const LANE: Lane = Lane::Delivery;
    type Answer = Option<String>;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Option<String>, String> {
        // The modules may have been uploaded through another node a moment ago.
        node.quorum.sync().await.map_err(|error| error.to_string())?;
        let loader = node.clone();
        let prepare = move |(topic, spec, keep)| loader.prepare(topic, &spec, keep).err();
        let fault = node.compute(move || self.0.into_iter().find_map(prepare)).await;
        match fault {
            Some(NotLoaded::Unreadable(error)) => Err(error.to_string()),
            refusal => Ok(refusal.map(|error| error.to_string())),
        }
    }
}

/// How this version has fared on the node.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Checkup(pub TopicId, pub PipelineVersion);

impl Question for Checkup {
    const KIND: u16 = 17;
    const LANE: Lane = Lane::Delivery;
    type Answer = Health;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Health, String> {
        let view = node.view();
        let pipeline =
            view.topic_by_id(self.0).and_then(|topic| topic.plan.pipeline_of(self.1).ok());
        Ok(pipeline.map(|pipeline| pipeline.health()).unwrap_or_default())
    }
}

/// How far the controller is with the fill for this version.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Filling(pub TopicId, pub PipelineVersion);

impl Question for Filling {
    const KIND: u16 = 18;
    const LANE: Lane = Lane::Delivery;
    type Answer = FillProgress;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<FillProgress, String> {
        Ok(node.fills.lock().get(&(self.0, self.1)).cloned().unwrap_or_default())
    }
}

/// What this topic's plugins have lately logged on the node.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Overheard(pub String);

impl Question for Overheard {
    const KIND: u16 = 19;
    const LANE: Lane = Lane::Delivery;
    type Answer = Vec<PluginLine>;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Vec<PluginLine>, String> {
        Ok(node.plugin_logs.lines(&self.0))
    }
}
