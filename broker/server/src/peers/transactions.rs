//! What a transaction's coordinator and the leaders of its partitions ask of one another.

use serde::{Deserialize, Serialize};
use weirlog_cluster::coordination::{Decision, TopicPartition};
use weirlog_cluster::transactions::{Request, TransactionError};
use weirlog_records::{Incarnation, LeaderEpoch, PartitionId};

use super::{Answered, Inquiry, Leader};
use crate::node::View;
use crate::replica::WaitError;

/// Whether a partition is in the open transaction of this id. Under KIP-890 asking `adds` it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Enrol {
    pub id: String,
    pub producer: Incarnation,
    pub partition: PartitionId,
    pub adds: bool,
}

impl Inquiry for Enrol {
    const KIND: u16 = 24;
    /// The leadership of the coordinator that vouches for it.
    type Answer = Result<LeaderEpoch, TransactionError>;

    async fn answer(self, Leader { node, deadline, .. }: Leader) -> Answered<Self::Answer> {
        let Enrol { id, producer, partition: wanted, adds } = self;
        let knows = |view: &View| view.metadata.assignment(wanted).is_some();
        let view = node
            .view_when(deadline, |view| knows(view) || view.metadata.was_deleted(wanted.topic))
            .await;
        let topic = view.metadata.topic_by_id(wanted.topic).filter(|_| knows(&view));
        let topic = topic.ok_or("the coordinator does not know the partition")?.name.clone();
        let partition = TopicPartition { topic, index: wanted.index };
        let request = match adds {
            true => Request::Add { producer, partitions: vec![partition] },
            false => Request::Verify { producer, partition },
        };
        Ok(node.transact(&id, request).await.map(|(_, epoch)| epoch))
    }
}

/// Write this marker if this is still the leadership, and answer when it is committed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Conclude {
    pub decision: Decision,
    pub addressed: LeaderEpoch,
}

impl Inquiry for Conclude {
    const KIND: u16 = 25;
    type Answer = ();

    async fn answer(self, Leader { node, replica, deadline }: Leader) -> Answered<()> {
        match node.write_marker(&replica, self, deadline).await {
            Err(WaitError::Partition(error)) if error.is_superseded_marker() => Ok(()),
            outcome => Ok(outcome?),
        }
    }
}
