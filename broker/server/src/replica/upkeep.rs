//! Gets a partition's writes to disk: group commits, checkpoints, and the id window's clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Replica, WaitError};
use crate::node::Node;
use crate::partition::PartitionError;

/// How long a checkpoint waits for the writes below it to commit.
const COMMIT_WAIT: Duration = Duration::from_secs(10);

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
            let replica = self.clone();
            match node.on_disk(move || replica.partition.sync_job().map(|job| job.run())).await {
                None => {}
                Some(Ok(end)) => {
                    self.partition.synced_to(end);
                    self.stir(&node);
                }
                Some(Err(error)) => {
                    // What the disk holds is now unknown, so the partition starts over from recovery.
                    tracing::error!("{}: {error}; recovering the partition", self.name);
                    self.tasks.lock().failure = Some(error.to_string());
                    self.close().await;
                    return node.reconcile_soon();
                }
            }
        }
    }

    /// Does what time alone makes due.
    pub fn tend(self: &Arc<Self>, node: &Arc<Node>) {
        let now = node.now();
        let mut guard = self.pen.try_lock().ok();
        let pen = guard.as_mut().and_then(|pen| pen.as_mut());
        let is_due = self.partition.is_checkpoint_due(pen.as_deref(), now);
        // If the write fails, the next round tries again.
        if pen.is_some_and(|pen| self.partition.keep_time(pen, now).unwrap_or(false)) {
            self.stir(node);
        }
        if is_due && self.checkpointing.try_lock().is_ok() {
            let (replica, on) = (self.clone(), node.clone());
            node.spawn(async move {
                match replica.checkpoint(&on, COMMIT_WAIT).await {
                    Ok(()) | Err(WaitError::TimedOut | WaitError::Partition(PartitionError::NotLeader)) => {}
                    Err(error) => on.warn(format_args!("{}: cannot write a checkpoint: {error}", replica.name)),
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
                checkpoint.write()?;
                replica.partition.checkpointed(&checkpoint)
            };
            Ok(node.on_disk(write).await?)
        };
        outcome.await.inspect_err(|_| self.partition.checkpoint_failed())
    }
}
