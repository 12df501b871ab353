//! How a node runs its consumer groups.

use std::convert::Infallible;
use std::sync::Arc;

use weirlog_cluster::coordination::Time;
use weirlog_cluster::groups::{
    Answer, Event, GroupError, Groups, OFFSETS_TOPIC, OffsetKey, Output,
};
use weirlog_cluster::settings::{NodeConfig, Settings};
use weirlog_records::{LeaderEpoch, PartitionIndex, TopicId};

use super::shard::Awaited;
use super::{Coordinator, Lookup, Office, Shape, Shard, Utterance};
use crate::node::{Node, View};

impl Office for Groups {
    const TOPIC: &str = OFFSETS_TOPIC;
    const SUBJECT: &str = "groups";
    type Answer = Answer;
    type Error = GroupError;
    type Errand = Infallible;

    fn coordinator(node: &Node) -> &Coordinator<Groups> {
        &node.group_coordinator
    }

    fn shape(config: &NodeConfig) -> Shape {
        Shape {
            partitions: config.offsets_topic_num_partitions,
            replication_factor: config.offsets_topic_replication_factor,
            segment_bytes: config.offsets_topic_segment_bytes,
            settings: |_, _| Settings::new(),
        }
    }

    fn budget_bytes(config: &NodeConfig) -> usize {
        config.groups_memory_bytes
    }

    fn empty(config: NodeConfig, _: LeaderEpoch) -> Groups {
        Groups::new(config)
    }

    fn on_tick(&mut self, view: &View, now: Time) {
        self.tick(|id| view.metadata.was_deleted(id), now);
    }

    fn on_lost_topics(&mut self, view: &View, now: Time) {
        self.drop_deleted(|id| view.metadata.was_deleted(id), now);
    }

    fn drain(&mut self, node: &Node) -> impl Iterator<Item = Utterance<Groups>> {
        self.take_outputs().into_iter().filter_map(|output| match output {
            Output::Answer(ticket, answer) => Some(Utterance::Answer(ticket, answer)),
            Output::Notice(group, event) => {
                report(node, &group, event);
                None
            }
        })
    }

    async fn run(errand: Infallible, _: &Shard<Groups>, _: &Arc<Node>) {
        match errand {}
    }
}

impl Node {
    pub fn groups(&self) -> Lookup<'_, Groups> {
        self.lookup()
    }
}

impl Lookup<'_, Groups> {
    /// A group's shard, for the requests that Kafka refuses an empty id in.
    pub async fn of_named(&self, group: &str) -> Result<Arc<Shard<Groups>>, GroupError> {
        if group.is_empty() { Err(GroupError::InvalidGroupId) } else { self.of(group).await }
    }
}

impl Awaited<Answer> {
    /// Whether the request's records were committed.
    pub async fn written(self) -> Result<(), GroupError> {
        match self.answer().await {
            Some(Answer::Write(outcome)) => outcome,
            _ => Err(GroupError::NotCoordinator),
        }
    }
}

impl View {
    /// What a partition's offsets are filed under, and its topic's id, if the partition exists.
    pub fn offset_key(&self, topic: &str, index: i32) -> Option<(TopicId, OffsetKey)> {
        let topic = self.metadata.topic(topic)?;
        topic.partitions.get(usize::try_from(index).ok()?)?;
        Some((topic.id, OffsetKey { topic: topic.name.clone(), index: PartitionIndex(index) }))
    }
}

fn report(node: &Node, group: &str, event: Event) {
    match event {
        Event::Rebalanced { generation, members } => {
            tracing::info!("group {group:?} is in generation {generation}, with {members} members");
        }
        Event::TimedOut(member) => tracing::info!("group {group:?}: member {member:?} timed out"),
        Event::OutOfMemory => node.warn(format_args!(
            "group {group:?} cannot grow: the node's groups have used up weirlog.groups.memory.bytes"
        )),
        Event::TooManyPending => node.warn(format_args!(
            "group {group:?} takes no new member for now: too many asked for an id and did not come back"
        )),
        Event::TooLarge(bytes) => node.warn(format_args!(
            "group {group:?} cannot store {bytes} bytes at once; raise max.message.bytes of the offsets topic"
        )),
    }
}
