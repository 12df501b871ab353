//! Runs a replica's compaction on the disk's threads.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weirlog_records::Offset;

use super::upkeep::COMMIT_WAIT;
use super::{Remedy, Replica, WaitError};
use crate::node::Node;
use crate::partition::PartitionError;

/// How long a replica may wait for the writes that it has yet to act on.
const STALL: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(20);

impl Replica {
    /// Runs one pass, if the files are behind and ready for it. Says whether it ran. It must not be
    /// cancelled while the node runs on, or the next pass would begin beside its thread.
    pub async fn compact(self: &Arc<Self>, node: &Arc<Node>) -> Result<bool, WaitError> {
        if !self.partition.seal_for_compaction()? {
            return Ok(false);
        }
        self.checkpoint(node, COMMIT_WAIT).await?;
        let _turn = node.cleaning.rewriting.lock().await;
        let (replica, pace) = (self.clone(), node.pace());
        let secret = node.view().metadata.identity().id_key;
        let begin = move || replica.partition.begin_pass(&secret, pace);
        let Some(mut pass) = node.on_disk(begin).await? else { return Ok(false) };
        loop {
            let (replica, pace) = (self.clone(), node.pace());
            let rewritten;
            (rewritten, pass) =
                node.on_disk(move || (replica.partition.rewrite(&mut pass, pace), pass)).await;
            self.has_news_for_leader.store(true, Ordering::Relaxed);
            let Some(rewritten) = rewritten? else {
                // Consumers or a follower may have been waiting for the pass.
                self.stir(node);
                return Ok(true);
            };
            let (replica, turn) = (self.clone(), self.checkpointing.clone().lock_owned().await);
            let swapped = node.on_disk(move || (replica.partition.swap(rewritten), turn).0).await;
            if let Err(error @ PartitionError::Log(_)) = &swapped {
                self.fail(node, error, Remedy::Reopen);
            }
            // A follower may have been reading the segments that have gone.
            self.stir(node);
            swapped?;
        }
    }

    /// Runs passes until none is left, and the sieves below `sieves_end` are carried out.
    pub async fn compact_fully(
        self: &Arc<Self>,
        node: &Arc<Node>,
        sieves_end: Offset,
    ) -> Result<(), WaitError> {
        let mut deadline = Instant::now() + STALL;
        while !self.partition.is_compacted(sieves_end)? {
            match self.compact(node).await {
                Ok(true) => deadline = Instant::now() + STALL,
                Ok(false) | Err(WaitError::Partition(PartitionError::Busy(_)))
                    if Instant::now() < deadline =>
                {
                    sleep(POLL).await;
                }
                Ok(false) | Err(WaitError::TimedOut) => {
                    return Err(PartitionError::Busy(
                        "it waits for writes to be copied, committed or delivered, or for a transaction to end",
                    )
                    .into());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Whether what it would tell its leader has changed without a write, since the last call.
    pub fn take_news_for_leader(&self) -> bool {
        self.has_news_for_leader.swap(false, Ordering::Relaxed)
    }
}
