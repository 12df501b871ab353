//! Where partitions of any topics start and end, and where a time falls in them.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{BrokerId, ListOffsetsRequest, TopicName};
use weirlog_records::{Offset, PartitionIndex, Timestamp};

use super::Brokers;
use super::retry::{Fault, retrying};

pub(super) const READ_COMMITTED: i8 = 1;

/// A topic's name and one of its partitions.
pub type Place = (String, PartitionIndex);

/// A point in a partition.
#[derive(Clone, Copy)]
pub enum Edge {
    Start,
    End,
    /// The end for a reader that leaves out open transactions.
    Stable,
    /// The first record whose time is at least this.
    Time(Timestamp),
}

impl Edge {
    pub(super) fn request<'a>(
        self,
        places: impl IntoIterator<Item = &'a Place>,
    ) -> ListOffsetsRequest {
        let timestamp = match self {
            Edge::Start => -2,
            Edge::End | Edge::Stable => -1,
            Edge::Time(time) => time.0,
        };
        let asked = ListOffsetsPartition::default().with_timestamp(timestamp);
        let places = places.into_iter().map(|at| (at, asked.clone().with_partition_index(at.1.0)));
        let topics = by_topic(places).map(|(topic, partitions)| {
            ListOffsetsTopic::default().with_name(topic).with_partitions(partitions)
        });
        let isolation_level = if matches!(self, Edge::Stable) { READ_COMMITTED } else { 0 };
        ListOffsetsRequest::default()
            .with_replica_id(BrokerId(-1))
            .with_isolation_level(isolation_level)
            .with_topics(topics.collect())
    }
}

/// Gathers partitions under their topics, as requests have them.
pub(super) fn by_topic<'a, T>(
    partitions: impl IntoIterator<Item = (&'a Place, T)>,
) -> impl Iterator<Item = (TopicName, Vec<T>)> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for ((topic, _), partition) in partitions {
        topics.entry(topic).or_default().push(partition);
    }
    topics.into_iter().map(|(topic, partitions)| (TopicName(topic.clone().into()), partitions))
}

impl Brokers {
    /// The offset of an edge in each of these partitions. One is left out if it does not exist, has
    /// no leader, or has no record at or after the time.
    pub async fn offsets(
        &mut self,
        places: &BTreeSet<Place>,
        edge: Edge,
    ) -> anyhow::Result<BTreeMap<Place, Offset>> {
        retrying(self.patience, async || {
            self.try_offsets(places, edge).await.inspect_err(|_| self.turn_to_next())
        })
        .await
    }

    async fn try_offsets(
        &mut self,
        places: &BTreeSet<Place>,
        edge: Edge,
    ) -> Result<BTreeMap<Place, Offset>, Fault> {
        let mut topics: Vec<_> = places.iter().map(|(topic, _)| topic.as_str()).collect();
        topics.dedup();
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for topic in self.metadata(&topics, false).await? {
            let name = topic.name.unwrap_or_default();
            for partition in topic.partitions {
                let place = (name.to_string(), PartitionIndex(partition.partition_index));
                if let Some(leader) = self.nodes.get(&partition.leader_id) {
                    by_leader.entry(leader.clone()).or_default().extend(places.get(&place));
                }
            }
        }
        let mut offsets = BTreeMap::new();
        for (leader, led) in by_leader.into_iter().filter(|(_, led)| !led.is_empty()) {
            for topic in self.call(leader, &edge.request(led)).await?.topics {
                for answer in topic.partitions {
                    Fault::check(answer.error_code, None)?;
                    let place = (topic.name.to_string(), PartitionIndex(answer.partition_index));
                    offsets.extend((answer.offset >= 0).then_some((place, Offset(answer.offset))));
                }
            }
        }
        Ok(offsets)
    }
}
