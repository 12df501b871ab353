//! What is asked of whichever node leads a partition.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weirlog_records::{NodeId, PartitionId};
use weirlog_wire::peer::Lane;

use super::Question;
use crate::node::{Backoff, Node};
use crate::replica::Replica;

/// How long a leader gets to answer.
const LEADER_TIMEOUT: Duration = Duration::from_secs(10);

/// The answer to an [`Inquiry`], or why there is none.
pub(crate) type Answered<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// A question about one partition, for its leader.
pub(crate) trait Inquiry: Serialize + DeserializeOwned + Send + 'static {
    const KIND: u16;
    type Answer: Serialize + DeserializeOwned + Send;

    fn answer(self, at: Leader) -> impl Future<Output = Answered<Self::Answer>> + Send;
}

/// Where an inquiry has arrived. The replica may no longer lead.
pub(crate) struct Leader {
    pub node: Arc<Node>,
    pub replica: Arc<Replica>,
    /// When to stop waiting, so that the asker hears why.
    pub deadline: Instant,
}

/// An inquiry as it travels.
#[derive(Serialize, Deserialize)]
pub(super) struct Addressed<I> {
    partition: PartitionId,
    inquiry: I,
}

impl<I: Inquiry> Question for Addressed<I> {
    const KIND: u16 = I::KIND;
    const LANE: Lane = Lane::Delivery;
    type Answer = I::Answer;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<I::Answer, String> {
        let replica = node.view().replica(self.partition).map_err(|absent| absent.to_string())?;
        let at = Leader { node, replica, deadline: Instant::now() + LEADER_TIMEOUT * 9 / 10 };
        self.inquiry.answer(at).await.map_err(|error| error.to_string())
    }
}

impl Node {
    /// Gives up when the partition's leadership changes, since a silent leader would never answer.
    pub async fn ask_leader_once<I: Inquiry>(
        self: &Arc<Self>,
        partition: PartitionId,
        inquiry: I,
    ) -> Result<I::Answer, String> {
        let leadership = self.view().leadership_of(partition);
        let (leader, _) = leadership.ok_or("it has no leader")?;
        let deposed = self.view_when(Instant::now() + 2 * LEADER_TIMEOUT, |view| {
            view.leadership_of(partition) != leadership
        });
        tokio::select! {
            biased;
            answer = self.ask(leader, Addressed { partition, inquiry }, LEADER_TIMEOUT) => {
                answer.map_err(|error| error.to_string())
            }
            _ = deposed => Err("its leader has changed".to_owned()),
        }
    }

    /// Asks again and again for about as long as an election takes. The error names the partition.
    pub async fn ask_leader<I: Inquiry + Clone>(
        self: &Arc<Self>,
        partition: PartitionId,
        inquiry: I,
    ) -> Result<I::Answer, String> {
        let (deadline, mut backoff) = (Instant::now() + LEADER_TIMEOUT, Backoff::new());
        loop {
            let leadership = self.view().leadership_of(partition);
            match self.ask_leader_once(partition, inquiry.clone()).await {
                Err(cause) if Instant::now() >= deadline => {
                    return Err(format!("{}: {cause}", self.view().name_of(partition)));
                }
                Err(_) => {}
                answer => return answer,
            }
            backoff.pause(self, |view| view.leadership_of(partition) != leadership).await;
        }
    }
}
