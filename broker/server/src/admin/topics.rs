//! Applies, describes and deletes topics. A pipeline becomes active only after it has been loaded.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weirlog_cluster::{Change, Command, Metadata, Outcome, PipelineRequest, Topic, TopicRequest};
use weirlog_pipeline::TopicSpec;
use weirlog_records::{PartitionId, PipelineVersion};

use super::{Apply, Describe, Failure, PartitionReport, TopicReport, no_such_topic};
use crate::node::{Absent, Node, ProposeError, TopicView};

/// How long partitions get to switch, or to go.
const SWITCH_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a deletion waits for the records that are on their way.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) async fn apply(node: &Arc<Node>, request: Apply) -> Result<Vec<Change>, Failure> {
    let mut names = BTreeSet::new();
    if let Some(repeated) = request.topics.iter().find(|topic| !names.insert(&topic.name)) {
        return Err(Failure::Invalid(format!("topic {:?} is described twice", repeated.name)));
    }
    let metadata = node.quorum.metadata();
    let topics = request
        .topics
        .iter()
        .map(|topic| topic_request(node, &metadata, topic))
        .collect::<Result<_, _>>()?;
    let command = Command::Apply { topics, at: node.now().wall };
    let mut outcome =
        Metadata::clone(&metadata).apply(command.clone()).map_err(ProposeError::from)?;

    // These stay loaded until the switch, which then finds their modules compiled.
    let mut loaded = Vec::new();
    for TopicSpec { name, pipeline, .. } in request.topics {
        if let Some(spec) = pipeline {
            let loader = node.clone();
            let pipeline =
                node.compute(move || loader.load_pipeline(&name, PipelineVersion(0), &spec)).await;
            loaded.push(pipeline.map_err(|error| Failure::Invalid(error.to_string()))?);
        }
    }
    if !request.dry_run {
        outcome = node.propose(command).await?;
    }
    let Outcome::Applied(changes) = outcome else { unreachable!("Apply is answered with Applied") };
    let is_named =
        |name: &str| !request.dry_run && changes.iter().any(|change| change.topic == name);
    if !node.catch_up(Instant::now() + SWITCH_TIMEOUT, is_named).await {
        return Err(Failure::Failed(format!(
            "the change is stored, but is not yet active after {SWITCH_TIMEOUT:?}"
        )));
    }
    Ok(changes)
}

fn topic_request(
    node: &Node,
    metadata: &Metadata,
    spec: &TopicSpec,
) -> Result<TopicRequest, Failure> {
    let pipeline = spec.pipeline.as_ref();
    if pipeline.is_some_and(|pipeline| pipeline.dead_letter_topics.is_empty()) {
        return Err(Failure::Invalid(format!(
            "the pipeline of topic {:?} names no dead-letter topic",
            spec.name
        )));
    }
    let is_new = metadata.topic(&spec.name).is_none();
    Ok(TopicRequest {
        name: spec.name.clone(),
        partitions: spec.partitions.or(is_new.then_some(node.config.num_partitions)),
        replication_factor: spec
            .replication_factor
            .or(node.config.default_replication_factor.filter(|_| is_new)),
        settings: spec.settings.clone(),
        pipeline: pipeline.map(|pipeline| PipelineRequest {
            definition: serde_json::to_string(pipeline).expect("a spec is plain data"),
            modules: pipeline.stages().map(|(_, stage)| stage.module).collect(),
            dead_letter_topics: pipeline.dead_letter_topics.clone(),
        }),
    })
}

pub(super) fn describe(node: &Node, request: Describe) -> Result<Vec<TopicReport>, Failure> {
    let view = node.view();
    match request.topic {
        Some(name) => Ok(vec![report(view.topic(&name).ok_or_else(|| no_such_topic(&name))?)]),
        None => Ok(view.topics().map(|topic| report(topic)).collect()),
    }
}

fn report(view: &TopicView) -> TopicReport {
    let topic = &view.topic;
    let partitions = topic.assignments().map(|(id, assignment)| {
        let replica = view.replica(id.index).map_err(|absent| absent.to_string());
        let status = replica
            .and_then(|replica| replica.partition.status().map_err(|error| error.to_string()));
        PartitionReport {
            index: id.index,
            leader: status.is_ok().then_some(assignment.leader),
            leader_epoch: assignment.leader_epoch,
            replicas: assignment.replicas.clone(),
            isr: assignment.isr.clone(),
            status,
        }
    });
    TopicReport {
        name: topic.name.to_string(),
        id: topic.id,
        settings: topic.settings.clone(),
        fsync: view.plan.config.fsync,
        max_message_bytes: view.plan.config.max_message_bytes,
        pipeline_version: topic.pipeline_version,
        pipeline: topic
            .pipeline
            .as_ref()
            .and_then(|pipeline| serde_json::from_str(&pipeline.definition).ok()),
        partitions: partitions.collect(),
    }
}

/// Why a topic was not deleted.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DeleteError {
    #[error("{0}, and would be lost; wait, or use `weirlog topic delete --force`")]
    Undelivered(String),
    #[error(transparent)]
    Propose(#[from] ProposeError),
}

pub(crate) async fn delete(
    node: &Arc<Node>,
    topic: &Topic,
    force: bool,
) -> Result<(), DeleteError> {
    let command = Command::DeleteTopic { id: topic.id };
    Metadata::clone(&node.quorum.metadata()).apply(command.clone()).map_err(ProposeError::from)?;
    let deadline = Instant::now() + DELIVERY_PATIENCE;
    while let Some(what) = undelivered(node, topic).filter(|_| !force) {
        if Instant::now() >= deadline {
            return Err(DeleteError::Undelivered(what));
        }
        sleep(DELIVERY_PATIENCE / 50).await;
    }
    node.propose(command).await?;
    node.catch_up(Instant::now() + SWITCH_TIMEOUT, |_| false).await;
    Ok(())
}

/// Describes records that are on their way between this topic and another, if there are any.
fn undelivered(node: &Node, topic: &Topic) -> Option<String> {
    let view = node.view();
    let is_offline = |id: &PartitionId| matches!(view.replica(*id), Err(Absent::Offline(_)));
    if let Some(id) = topic
        .assignments()
        .map(|(id, _)| id)
        .find(is_offline)
        .filter(|_| topic.pipeline_version.0 > 0)
    {
        return Some(format!(
            "dead letters may be waiting in {}, which is offline",
            view.name_of(id)
        ));
    }
    view.replicas().find_map(|replica| {
        let from = replica.partition.id().topic;
        let crosses = |to: &PartitionId| (from == topic.id) != (to.topic == topic.id);
        let to = replica.partition.owed().into_iter().find(crosses)?;
        Some(format!("records from {} have not reached {}", replica.name, view.name_of(to)))
    })
}
