//! Gets a partition's writes to disk: group commits, checkpoints, and the id window's clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Remedy, Replica, WaitError};
use crate::node::Node;
use crate::partition::PartitionError;

/// How long a checkpoint waits for the writes below it to commit.
pub(crate) const COMMIT_WAIT: Duration = Duration::from_secs(10);

impl Replica {
    /// Syncs whatever has been written, even if the topic's `fsync` mode does not wait for that.
    pub fn flush(self: &Arc<Self>, node: &Arc<Node>) {
        if self.partition.has_unsynced() {
            self.tasks.lock().sync_wanted = true;
            self.start_syncing(node);
        }
    }

    pub(super) fn start_syncing(self: &Arc<Self>, node: &Arc<Node>) {
        if !std::mem::replace(&mut self.tasks.lock().syncing, true) {
            node.spawn(self.clone().sync(node.clone()));
        }
    }

    /// The writes that arrive during one sync all share the next.
    async fn sync(self: Arc<Self>, node: Arc<Node>) {
        loop {
            {
                let mut tasks = self.tasks.lock();
                tasks.syncing =
                    std::mem::take(&mut tasks.sync_wanted) || self.partition.awaits_sync();
                if !tasks.syncing {
                    return;
                }
            }
            let (replica, on) = (self.clone(), node.clone());
            node.on_disk(move || replica.sync_now(&on)).await;
            self.stir(&node);
        }
    }

    /// Runs one group commit, if any write needs one. It blocks.
    pub fn sync_now(&self, node: &Node) {
        let Some(commit) = self.partition.sync_job() else { return };
        let _timer = node.metrics.syncs.start_timer();
        if let Err(error) = self.partition.sync(commit, || node.now()) {
            self.fail(node, error, Remedy::Reopen);
        }
    }

    /// Spares the next start its recovery, unless the last writes are not known to be committed.
    pub async fn last_checkpoint(self: &Arc<Self>, node: &Arc<Node>) {
        self.flush(node);
        let _ = self
            .wait(Instant::now() + COMMIT_WAIT, |partition| Ok(!partition.has_unsynced()))
            .await;
        if self.partition.is_at_rest()
            && let Err(error) = self.checkpoint(node, Duration::ZERO).await
        {
            tracing::warn!("{}: cannot write a last checkpoint: {error}", self.name);
        }
    }

    /// Does what time alone makes due.
    pub fn tend(self: &Arc<Self>, node: &Arc<Node>) {
        self.settle_doubts(node);
        let now = node.now();
        let mut guard = self.pen.try_lock().ok();
        let pen = guard.as_mut().and_then(|pen| pen.as_mut());
        self.note_window(pen.as_deref());
        let is_due = self.partition.is_checkpoint_due(pen.as_deref(), now);
        // If the write fails, the next round tries again.
        if pen.is_some_and(|pen| self.partition.keep_time(pen, now).unwrap_or(false)) {
            self.stir(node);
        }
        if is_due && self.checkpointing.try_lock().is_ok() {
            let (replica, on) = (self.clone(), node.clone());
            node.spawn(async move {
                match replica.checkpoint(&on, COMMIT_WAIT).await {
                    // A follower may be waiting for the ids, or have asked for a segment that has gone.
                    Ok(()) => replica.stir(&on),
                    Err(WaitError::TimedOut | WaitError::Partition(PartitionError::NotLeader)) => {}
                    Err(error) => on
                        .warn(format_args!("{}: cannot write a checkpoint: {error}", replica.name)),
                }
            });
        }
    }

    pub async fn checkpoint(
        self: &Arc<Self>,
        node: &Arc<Node>,
        commit_wait: Duration,
    ) -> Result<(), WaitError> {
        let (replica, now) = (self.clone(), node.now());
        let turn = self.checkpointing.clone().lock_owned().await;
        let Some(checkpoint) = node.on_disk(move || replica.partition.capture(now)).await? else {
            return Ok(());
        };
        let outcome = async {
            self.flush(node);
            self.wait(Instant::now() + commit_wait, |partition| partition.is_durable(&checkpoint))
                .await?;
            let has_ids = self.partition.has_window() && {
                let mut pen = self.pen.lock().await;
                self.partition
                    .stage_ids(pen.as_mut().ok_or(PartitionError::NotLeader)?, &checkpoint)?;
                true
            };
            let (replica, ids) = (self.clone(), node.storage.ids.clone());
            let write = move || {
                let _turn = turn;
                if has_ids {
                    ids.commit()?;
                }
                replica.partition.write_checkpoint(&checkpoint)
            };
            Ok(node.on_disk(write).await?)
        };
        outcome.await.inspect_err(|_| self.partition.checkpoint_failed())
    }
}
