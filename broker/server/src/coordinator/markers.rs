//! Both ends of a marker's way, from a transaction's coordinator to the leader of a partition.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};
use weirlog_cluster::coordination::{Decision, TopicPartition};
use weirlog_cluster::groups::{GroupError, OFFSETS_TOPIC};
use weirlog_records::{LeaderEpoch, PartitionId};

use crate::node::{Backoff, Node, View};
use crate::partition::{Partition, PartitionError, Pen};
use crate::peers::Conclude;
use crate::replica::{Replica, WaitError};

impl Node {
    /// Returns when the marker is committed, or its topic is gone. A coordinator adds no partition that its
    /// node has yet to learn of, so one that is unknown was deleted.
    pub(super) async fn send_marker(self: &Arc<Self>, to: TopicPartition, decision: Decision) {
        let find = |view: &View| {
            let id = PartitionId { topic: view.metadata.topic(&to.topic)?.id, index: to.index };
            Some((id, view.metadata.assignment(id)?.leader_epoch))
        };
        let mut backoff = Backoff::new();
        while let Some((id, addressed)) = find(&self.view()) {
            let Err(cause) = self.ask_leader_once(id, Conclude { decision, addressed }).await
            else {
                return;
            };
            if backoff.has_lasted() {
                self.warn(format_args!(
                    "a transaction cannot end on {}-{} yet: {cause}",
                    to.topic, to.index
                ));
            }
            backoff.pause(self, |view| find(view) != Some((id, addressed))).await;
        }
    }

    /// Has a marker committed on a partition that this node leads. If it is refused as stale or fenced,
    /// the marker that came first is committed.
    pub async fn write_marker(
        self: &Arc<Self>,
        replica: &Arc<Replica>,
        Conclude { decision, addressed }: Conclude,
        deadline: Instant,
    ) -> Result<(), WaitError> {
        let id = replica.partition.id();
        let is_offsets =
            self.view().topic(OFFSETS_TOPIC).is_some_and(|offsets| offsets.topic.id == id.topic);
        let written = if !is_offsets {
            replica.conclude(self, decision, addressed).await
        } else if replica.partition.withholds_records() {
            // The groups cannot be loaded before a compaction, which may wait for this marker.
            let conclude = move |partition: &Partition, pen: &mut Pen, now| {
                let is_unloaded = partition.withholds_records();
                is_unloaded
                    .then_some(())
                    .ok_or(PartitionError::Busy("its groups are being loaded"))?;
                partition.conclude(pen, decision, addressed, now)
            };
            replica.with_pen(self, conclude).await
        } else {
            let written = timeout_at(deadline, self.mark_offsets(id, decision, addressed)).await;
            return written.map_err(|_| WaitError::TimedOut)?.map_err(|error| match error {
                GroupError::ProducerFenced | GroupError::Overtaken => {
                    PartitionError::StaleMarker.into()
                }
                GroupError::NotCoordinator => PartitionError::NotLeader.into(),
                _ => WaitError::TimedOut,
            });
        };
        match written {
            Err(error) if error.is_superseded_marker() => {
                let so_far = replica.partition.receipt_so_far()?;
                replica.settled(so_far.for_commit(), true, deadline).await?;
                Err(error.into())
            }
            receipt => replica.settled(receipt?, true, deadline).await,
        }
    }

    /// The groups must follow a marker in its place among their offsets, so it goes by their queue.
    async fn mark_offsets(
        &self,
        id: PartitionId,
        decision: Decision,
        addressed: LeaderEpoch,
    ) -> Result<(), GroupError> {
        let shard = self.groups().shard(id).await?;
        if shard.epoch() != addressed {
            return Err(GroupError::NotCoordinator);
        }
        let ((), awaited) = shard.ask(self, |groups, ticket, now| {
            groups.end_transaction(decision, ticket, now);
            Ok(())
        })?;
        awaited.written().await
    }
}
