//! A pipeline's history, going back in it, and the fill that a version may have begun.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weirlog_cluster::{Cause, Metadata, Topic, Version};
use weirlog_pipeline::{PipelineSpec, TopicSpec};
use weirlog_records::PipelineVersion;

use super::apply::{active_spec, change, spec_of};
use super::{
    Applied, Failure, FillState, FillStatus, History, Manner, Rollback, VersionReport, find,
};
use crate::access::Caller;
use crate::node::{Node, View};
use crate::peers::Filling;

/// How long a question about a fill waits for it to end, and then for the controller.
const FILL_WAIT: Duration = Duration::from_millis(200);
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn history(
    node: Arc<Node>,
    request: History,
) -> Result<Vec<VersionReport>, Failure> {
    let metadata = latest(&node).await;
    let report = |version: &Arc<Version>| {
        let (number, authorship) = (version.number, version.authorship.clone());
        Ok(VersionReport { number, authorship, pipeline: pipeline_of(version)? })
    };
    find(&metadata, &request.topic)?.history.iter().map(report).collect()
}

/// The current metadata, or what this node has of it if the quorum is down.
pub(super) async fn latest(node: &Node) -> Arc<Metadata> {
    node.current_metadata().await.unwrap_or_else(|_| node.quorum.metadata())
}

pub(super) fn pipeline_of(version: &Version) -> Result<Option<PipelineSpec>, Failure> {
    let spec = version.pipeline.as_ref().map(|it| PipelineSpec::from_definition(&it.definition));
    spec.transpose()
        .map_err(|cause| Failure::Failed(format!("version {}: {cause}", version.number)))
}

pub(super) async fn rollback(caller: Arc<Caller>, request: Rollback) -> Result<Applied, Failure> {
    let metadata = caller.node.current_metadata().await?;
    let topic = find(&metadata, &request.topic)?;
    let to = request.to.unwrap_or(PipelineVersion(topic.pipeline_version.0.saturating_sub(1)));
    let specs = [as_of(topic, to)?];
    Ok(change(&caller, &metadata, &specs, &request.manner, Cause::Rollback { to }).await??)
}

/// Goes back from a version that has failed its trial, unless it has been replaced already.
pub(crate) async fn condemn(
    node: &Arc<Node>,
    failed: &Topic,
    cause: Cause,
    to: PipelineVersion,
) -> Result<Applied, Failure> {
    let metadata = node.current_metadata().await?;
    let topic = metadata.topic_by_id(failed.id);
    let topic = topic.filter(|topic| topic.pipeline_version == failed.pipeline_version);
    let topic = topic.ok_or_else(|| Failure::Failed("it has been replaced".to_owned()))?;
    // Whoever applied the version agreed to its undoing, but not to other records being deleted.
    let mut spec = as_of(topic, to)?;
    let PipelineSpec { retention, compaction, .. } = active_spec(topic).unwrap_or_default();
    let pipeline = PipelineSpec { retention, compaction, ..spec.pipeline.unwrap_or_default() };
    spec.pipeline = Some(pipeline).filter(|pipeline| pipeline.stages().next().is_some());
    let manner = Manner { force: true, by: format!("node {}", node.id), ..Manner::default() };
    Ok(change(&Caller::itself(node.clone()), &metadata, &[spec], &manner, cause).await??)
}

/// The topic as it is now, with the pipeline of an earlier version.
fn as_of(topic: &Topic, number: PipelineVersion) -> Result<TopicSpec, Failure> {
    let name = &topic.name;
    let Some(version) = topic.history.iter().find(|version| version.number == number) else {
        return Err(Failure::Invalid(match &topic.history[..] {
            [] => format!("topic {name:?} has never had a pipeline"),
            [only] => {
                format!("topic {name:?} has only version {}, and none to go back to", only.number)
            }
            [first, .., last] => format!(
                "topic {name:?} has no version {number}; those from {} to {} are kept",
                first.number, last.number
            ),
        }));
    };
    Ok(TopicSpec { pipeline: pipeline_of(version)?, replication_factor: None, ..spec_of(topic) })
}

pub(super) async fn fill_status(
    node: Arc<Node>,
    request: FillStatus,
) -> Result<FillState, Failure> {
    let filling = |metadata: &Metadata| {
        let topic = metadata.topic(&request.topic)?;
        let is_filling = topic.pipeline.as_ref()?.is_filling;
        is_filling.then_some(Filling(topic.id, topic.pipeline_version))
    };
    // Another node may have made the change, and this one must not call its fill done unseen.
    let revision = node.current_metadata().await?.revision();
    let is_done =
        |view: &View| view.metadata.revision() >= revision && filling(&view.metadata).is_none();
    node.view_when(Instant::now() + FILL_WAIT, is_done).await;
    let metadata = node.quorum.metadata();
    let Some(question) = filling(&metadata) else {
        let pipeline = metadata.topic(&request.topic).and_then(|topic| topic.pipeline.as_ref());
        return Ok(FillState::Over { faults: pipeline.map_or(0, |pipeline| pipeline.unfilled) });
    };
    let controller = node.quorum.leader().unwrap_or(node.id);
    Ok(FillState::Running(
        node.ask(controller, question, PROGRESS_TIMEOUT).await.unwrap_or_default(),
    ))
}
