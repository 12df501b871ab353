//! Runs a replica's compaction on the disk's threads.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Failure, Replica, WaitError};
use crate::node::Node;
use crate::partition::PartitionError;

impl Replica {
    /// Runs one pass, if the files are behind the metadata and ready for it. Says whether it ran.
    pub async fn compact(self: &Arc<Self>, node: &Arc<Node>) -> Result<bool, WaitError> {
        if !self.partition.seal_for_compaction()? {
            return Ok(false);
        }
        self.checkpoint(node, super::upkeep::COMMIT_WAIT).await?;
        let (replica, draining) = (self.clone(), node.draining.clone());
        let secret = node.view().metadata.identity().id_key;
        let begin = move || replica.partition.begin_pass(&secret, || !draining.is_cancelled());
        let Some(mut pass) = node.on_disk(begin).await? else { return Ok(false) };
        loop {
            let (replica, draining) = (self.clone(), node.draining.clone());
            let rewrite =
                move || (replica.partition.rewrite(&mut pass, || !draining.is_cancelled()), pass);
            let rewritten;
            (rewritten, pass) = node.on_disk(rewrite).await;
            self.has_news_for_leader.store(true, Ordering::Relaxed);
            let Some(rewritten) = rewritten? else { return Ok(true) };
            let (replica, turn) = (self.clone(), self.checkpointing.clone().lock_owned().await);
            let swapped = node.on_disk(move || (replica.partition.swap(rewritten), turn).0).await;
            if let Err(error @ PartitionError::Log(_)) = &swapped {
                self.fail(node, Failure { cause: error.to_string(), must_wipe: false });
            }
            // A follower may have been reading the segments that have gone.
            self.stir(node);
            swapped?;
        }
    }

    /// Whether what it would tell its leader has changed without a write, since the last call.
    pub fn take_news_for_leader(&self) -> bool {
        self.has_news_for_leader.swap(false, Ordering::Relaxed)
    }
}
