//! Describes and deletes topics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weirlog_cluster::settings::Settings;
use weirlog_cluster::{Assignment, Command, Topic};
use weirlog_records::{NodeId, PartitionId, TopicId};

use super::apply::{SWITCH_TIMEOUT, active_spec};
use super::rights::censor;
use super::{Describe, Failure, PartitionReport, PartitionStatus, TopicReport, find};
use crate::access::{Caller, On, Operation};
use crate::node::{Node, ProposeError, TopicView};
use crate::peers::{GroupReport, Survey};

/// How long a node gets to report.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a deletion waits for the records that are on their way.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(1);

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

/// As much of each topic as the caller may see.
pub(crate) async fn describe(
    caller: Arc<Caller>,
    request: Describe,
) -> Result<Vec<TopicReport>, Failure> {
    let metadata = caller.node.view().metadata.clone();
    let chosen = request.topic.map(|name| find(&metadata, &name)).transpose()?;
    let mut topics = survey_topics(&caller.node, chosen.map(|topic| topic.id)).await;
    topics.retain(|topic| caller.may(Operation::Describe, On::Topic(&topic.name)));
    for topic in &mut topics {
        if !caller.may(Operation::DescribeConfigs, On::Topic(&topic.name)) {
            (topic.settings, topic.pipeline, topic.hides_setup) = (Settings::new(), None, true);
        }
        for status in topic.partitions.iter_mut().flat_map(|partition| &mut partition.status) {
            censor(&caller, &topic.name, &mut status.troubles);
        }
    }
    Ok(topics)
}

/// One topic, or all.
pub(crate) async fn survey_topics(node: &Arc<Node>, chosen: Option<TopicId>) -> Vec<TopicReport> {
    let (view, replicas) = (node.view(), survey(node, chosen).await);
    let topics = view.topics().filter(|topic| chosen.is_none_or(|id| id == topic.topic.id));
    topics.map(|topic| report(topic, &replicas)).collect()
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
        pipeline: active_spec(topic),
        hides_setup: false,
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
        partition_epoch: held.version,
        replicas: held.replicas.clone(),
        isr: held.isr.clone(),
        status,
        replica_ends: held.replicas.iter().filter_map(end).collect(),
    }
}

fn why_leaderless(held: &Assignment) -> String {
    let awaited = held.elr.iter().chain(held.last_eligible.keys());
    let awaited = awaited.filter(|node| !held.damaged.contains_key(node));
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

pub(crate) async fn delete(caller: &Caller, topic: &Topic, force: bool) -> Result<(), DeleteError> {
    let (node, command) = (&caller.node, Command::DeleteTopic { id: topic.id });
    node.quorum.metadata().rehearse(&command).map_err(ProposeError::from)?;
    let deadline = Instant::now() + DELIVERY_PATIENCE;
    while !force && let Some(what) = undelivered(node, topic).await {
        if Instant::now() >= deadline {
            return Err(DeleteError::Undelivered(what));
        }
        sleep(DELIVERY_PATIENCE / 50).await;
    }
    caller.propose(command).await?;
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
            None => {
                let source = view.metadata.topic_by_id(from.topic)?;
                let named_it = source.kept_pipelines().any(|pipeline| {
                    pipeline.dead_letter_topics.iter().any(|name| **name == *topic.name)
                });
                (named_it || is_own && topic.pipeline_version.0 > 0).then(|| {
                    format!(
                        "dead letters may be waiting in {}, which is offline",
                        view.name_of(from)
                    )
                })
            }
        }
    })
}

impl Node {
    /// Fills in the groups' lag, from what the partitions' leaders say now.
    pub async fn find_ends(self: &Arc<Self>, groups: &mut [GroupReport]) {
        if groups.iter().all(|group| group.positions.is_empty()) {
            return;
        }
        let topics = survey_topics(self, None).await;
        let topics: BTreeMap<_, _> = topics.iter().map(|it| (&it.name, &it.partitions)).collect();
        for position in groups.iter_mut().flat_map(|group| &mut group.positions) {
            let partition =
                topics.get(&position.topic).and_then(|it| it.get(position.partition as usize));
            let end = partition.and_then(|it| it.status.as_ref().ok()).map(|it| it.end_offset.0);
            // A negative offset is how some clients say that they have none.
            let end = end.filter(|_| position.committed_offset >= 0);
            position.lag = end.map(|end| (end - position.committed_offset).max(0) as u64);
        }
    }
}
