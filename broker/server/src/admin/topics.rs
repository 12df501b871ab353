//! Applies, describes and deletes topics. A pipeline becomes active only after it has been loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weirlog_cluster::{
    Assignment, Change, Command, Metadata, Outcome, PipelineRequest, Topic, TopicRequest,
};
use weirlog_pipeline::TopicSpec;
use weirlog_records::{NodeId, PartitionId, TopicId};

use super::{
    Apply, Describe, Failure, PartitionReport, PartitionStatus, TopicReport, no_such_topic,
};
use crate::node::{Node, ProposeError, TopicView};
use crate::peers::{Prepare, Survey};

/// How long partitions get to switch, or to go.
const SWITCH_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a node gets to compile, and to report.
const COMPILE_TIMEOUT: Duration = Duration::from_secs(600);
const SURVEY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a deletion waits for the records that are on their way.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) async fn apply(node: &Arc<Node>, request: Apply) -> Result<Vec<Change>, Failure> {
    let mut names = BTreeSet::new();
    if let Some(repeated) = request.topics.iter().find(|topic| !names.insert(&topic.name)) {
        return Err(Failure::Invalid(format!("topic {:?} is described twice", repeated.name)));
    }
    node.quorum.sync().await.map_err(ProposeError::from)?;
    let metadata = node.quorum.metadata();
    let topics = request
        .topics
        .iter()
        .map(|topic| topic_request(node, &metadata, topic))
        .collect::<Result<_, _>>()?;
    let command = Command::Apply { topics, at: node.now().wall };
    let mut outcome =
        Metadata::clone(&metadata).apply(command.clone()).map_err(ProposeError::from)?;

    let pipelines =
        request.topics.into_iter().filter_map(|topic| Some((topic.name, topic.pipeline?)));
    for (id, answer) in node.ask_all(Prepare(pipelines.collect()), COMPILE_TIMEOUT).await {
        match answer {
            Ok(Some(fault)) => return Err(Failure::Invalid(fault)),
            Err(error) if id == node.id => return Err(Failure::Failed(error.to_string())),
            // A node that is away compiles when it is back, and takes no record for the topic before.
            Ok(None) | Err(_) => {}
        }
    }
    if !request.dry_run {
        outcome = node.propose(command).await?;
    }
    let Outcome::Applied(changes) = outcome else { unreachable!("Apply is answered with Applied") };
    let named = changes.iter().filter(|_| !request.dry_run).map(|change| change.topic.clone());
    if let Some(late) = node.catch_up_everywhere(named.collect(), SWITCH_TIMEOUT).await.first() {
        return Err(Failure::Failed(format!(
            "the change is stored, but node {late} has not confirmed that it is active"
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
            .or(is_new.then(|| node.default_replication_factor())),
        settings: spec.settings.clone(),
        pipeline: pipeline.map(|pipeline| PipelineRequest {
            definition: serde_json::to_string(pipeline).expect("a spec is plain data"),
            modules: pipeline.stages().map(|(_, stage)| stage.module).collect(),
            dead_letter_topics: pipeline.dead_letter_topics.clone(),
        }),
    })
}

/// What each node says of each of its replicas: its figures and whom it has parcels for, or why it is offline.
type Replicas =
    BTreeMap<(PartitionId, NodeId), Result<(PartitionStatus, Vec<PartitionId>), String>>;

async fn survey(node: &Arc<Node>, topic: Option<TopicId>) -> Replicas {
    let answers = node.ask_all(Survey(topic), SURVEY_TIMEOUT).await.into_iter();
    answers
        .flat_map(|(node, answer)| {
            answer.into_iter().flatten().map(move |(id, found)| ((id, node), found))
        })
        .collect()
}

pub(super) async fn describe(
    node: &Arc<Node>,
    request: Describe,
) -> Result<Vec<TopicReport>, Failure> {
    let view = node.view();
    let chosen = request
        .topic
        .map(|name| view.topic(&name).ok_or_else(|| no_such_topic(&name)))
        .transpose()?;
    let chosen = chosen.map(|topic| topic.topic.id);
    let replicas = survey(node, chosen).await;
    let topics = view.topics().filter(|topic| chosen.is_none_or(|id| id == topic.topic.id));
    Ok(topics.map(|topic| report(topic, &replicas)).collect())
}

fn report(view: &TopicView, replicas: &Replicas) -> TopicReport {
    let topic = &view.topic;
    let partitions = topic.assignments().map(|(id, held)| partition_report(id, held, replicas));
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

fn partition_report(id: PartitionId, held: &Assignment, replicas: &Replicas) -> PartitionReport {
    let found = |node: &NodeId| Some(replicas.get(&(id, *node))?.clone().map(|(status, _)| status));
    let status = match &held.leader {
        Some(leader) => found(leader)
            .unwrap_or_else(|| Err(format!("its leader, node {leader}, does not answer"))),
        None => {
            let trouble = held.replicas.iter().find_map(|node| found(node)?.err());
            Err(trouble.unwrap_or_else(|| why_leaderless(held)))
        }
    };
    let end = |node: &NodeId| Some((*node, found(node)?.ok()?.reserved_end));
    PartitionReport {
        index: id.index,
        leader: held.leader.filter(|_| status.is_ok()),
        leader_epoch: held.leader_epoch,
        replicas: held.replicas.clone(),
        isr: held.isr.clone(),
        status,
        replica_ends: held.replicas.iter().filter_map(end).collect(),
    }
}

fn why_leaderless(held: &Assignment) -> String {
    let awaited = held.elr.iter().chain(held.last_eligible.keys());
    let awaited: Vec<_> = awaited.map(NodeId::to_string).collect();
    if awaited.is_empty() {
        "no replica is known to hold its committed records; only an unclean election can go on"
            .into()
    } else {
        format!("it has no leader, and waits for node {}", awaited.join(" and "))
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
    while !force && let Some(what) = undelivered(node, topic).await {
        if Instant::now() >= deadline {
            return Err(DeleteError::Undelivered(what));
        }
        sleep(DELIVERY_PATIENCE / 50).await;
    }
    node.propose(command).await?;
    node.catch_up_everywhere(Vec::new(), SWITCH_TIMEOUT).await;
    Ok(())
}

/// Describes records that are on their way between this topic and another, if there are any.
async fn undelivered(node: &Arc<Node>, topic: &Topic) -> Option<String> {
    let (view, replicas) = (node.view(), survey(node, None).await);
    view.metadata.assignments().find_map(|(from, assignment)| {
        let is_own = from.topic == topic.id;
        match assignment.leader.and_then(|leader| replicas.get(&(from, leader))?.as_ref().ok()) {
            Some((_, owed)) => {
                let to = owed.iter().find(|to| is_own != (to.topic == topic.id))?;
                Some(format!(
                    "records from {} have not reached {}",
                    view.name_of(from),
                    view.name_of(*to)
                ))
            }
            None => (is_own && topic.pipeline_version.0 > 0).then(|| {
                format!("dead letters may be waiting in {}, which is offline", view.name_of(from))
            }),
        }
    })
}
