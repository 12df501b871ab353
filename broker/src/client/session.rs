//! The way to one topic's leaders.

use std::time::Duration;

use anyhow::anyhow;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use weirlog_records::PartitionIndex;

use super::retry::{Fault, retrying};
use super::{Bootstrap, Brokers};

/// One topic, and where its partitions were last led.
pub struct Session {
    pub(super) brokers: Brokers,
    pub(super) topic: TopicName,
    /// The address of each partition's leader.
    leaders: Vec<Option<String>>,
}

impl Session {
    /// Finds the topic's leaders. With `create`, the broker may create a topic that it lacks. A
    /// request is given up after failing for `patience`.
    pub async fn open(
        bootstrap: &Bootstrap,
        topic: &str,
        create: bool,
        patience: Duration,
    ) -> anyhow::Result<Session> {
        let brokers = Brokers::open(bootstrap, patience).await?;
        let topic = TopicName(topic.to_owned().into());
        let mut session = Session { brokers, topic, leaders: Vec::new() };
        retrying(patience, async || session.find_leaders(create).await).await?;
        Ok(session)
    }

    /// The topic's partitions.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = PartitionIndex> + use<> {
        (0..self.leaders.len() as i32).map(PartitionIndex)
    }

    /// Refuses a partition that the topic lacks.
    pub fn check_partition(&self, partition: PartitionIndex) -> anyhow::Result<()> {
        super::check_partition(&self.topic, self.leaders.len() as i32, partition)
    }

    pub(super) async fn find_leaders(&mut self, create: bool) -> Result<(), Fault> {
        let name = self.topic.as_str();
        let topics = self.brokers.metadata(&[name], create).await?;
        let topic = match topics.first() {
            Some(topic) if topic.error_code != ResponseError::UnknownTopicOrPartition.code() => {
                topic
            }
            _ if create => {
                let advice = "and this broker creates none unasked; use `weirlog topic create`";
                return Err(Fault::Fatal(anyhow!("there is no topic {name:?}, {advice}")));
            }
            _ => return Err(Fault::Fatal(anyhow!("there is no topic {name:?}"))),
        };
        Fault::check(topic.error_code, None)?;
        if topic.partitions.is_empty() {
            return Err(Fault::Retriable(anyhow!("topic {name:?} has no partitions yet")));
        }
        self.leaders = vec![None; topic.partitions.len()];
        for partition in &topic.partitions {
            if let Some(leader) = self.leaders.get_mut(partition.partition_index as usize) {
                *leader = self.brokers.nodes.get(&partition.leader_id).cloned();
            }
        }
        Ok(())
    }

    pub(super) fn leader(&self, partition: PartitionIndex) -> Result<String, Fault> {
        let leader = self.leaders.get(partition.0 as usize).cloned().flatten();
        leader.ok_or_else(|| Fault::Retriable(anyhow!("partition {partition} has no leader")))
    }

    /// Repeats `attempt` while it fails retriably, looking the leaders up again between tries.
    pub(super) async fn retrying<T>(
        &mut self,
        mut attempt: impl AsyncFnMut(&mut Session) -> Result<T, Fault>,
    ) -> anyhow::Result<T> {
        let mut has_tried = false;
        retrying(self.brokers.patience, async || {
            if std::mem::replace(&mut has_tried, true) {
                match self.find_leaders(false).await {
                    Ok(()) => self.brokers.turn_to_next(),
                    Err(Fault::Retriable(_)) => {}
                    Err(fatal) => return Err(fatal),
                }
            }
            attempt(self).await
        })
        .await
    }
}
