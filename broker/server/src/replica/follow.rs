//! Hands a leader's answers to the partitions that follow it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout};
use weirlog_records::PartitionId;

use super::{Remedy, Replica};
use crate::node::Node;
use crate::partition::{News, PartitionError, Pen, Supply};

/// How long one partition may keep the others of its stream waiting. It can still be running a plugin
/// for the leadership that it has lost.
const PEN_PATIENCE: Duration = Duration::from_millis(200);

/// Writes up to this size are appended where they arrive, as a producer's are.
const LIGHT_BYTES: usize = 1 << 20;

/// The locks that acting on an answer needs: the pen, and before a cut the turn to checkpoint.
type Locks = (OwnedMutexGuard<Option<Pen>>, Option<OwnedMutexGuard<()>>);

impl Replica {
    /// Acts on every answer, on one thread. Gives the partitions that could not.
    pub async fn follow_all(
        node: &Arc<Node>,
        supplies: Vec<(Arc<Replica>, Supply)>,
    ) -> Vec<PartitionId> {
        if supplies.is_empty() {
            return Vec::new();
        }
        let locks = join_all(
            supplies
                .iter()
                .map(|(replica, supply)| timeout(PEN_PATIENCE, replica.lock_for(supply))),
        )
        .await;
        let on = node.clone();
        let follow =
            move |((replica, supply), locks): ((Arc<Replica>, Supply), Result<Locks, _>)| {
                let is_done = locks.is_ok_and(|locks| replica.follow(&on, locks, &supply));
                (!is_done).then(|| replica.partition.id())
            };
        let is_light = supplies.iter().all(|(_, it)| matches!(it.news, News::Writes { .. }))
            && supplies.iter().map(|(_, it)| it.size_bytes()).sum::<usize>() <= LIGHT_BYTES
            && !locks.iter().flatten().any(|(pen, _)| pen.iter().any(Pen::has_tentative_ids));
        let follow_all = move || supplies.into_iter().zip(locks).filter_map(follow).collect();
        if is_light { follow_all() } else { node.replicate(follow_all).await }
    }

    /// Waits until the partition's writes count as written, but not past `deadline`.
    pub async fn synced(&self, deadline: Instant) {
        let _ = self.wait(deadline, |partition| Ok(!partition.awaits_sync())).await;
    }

    async fn lock_for(&self, supply: &Supply) -> Locks {
        let mut turn = None;
        if supply.cuts_the_log() {
            self.partition.void_pending_work();
            self.progress.notify_waiters();
            turn = Some(self.checkpointing.clone().lock_owned().await);
        }
        (self.pen.clone().lock_owned().await, turn)
    }

    fn follow(self: &Arc<Self>, node: &Arc<Node>, (pen, turn): Locks, supply: &Supply) -> bool {
        match self.write(node, pen, |partition, pen, now| partition.follow(pen, supply, now)) {
            Ok(()) => return true,
            Err(PartitionError::NotLeader) => {}
            Err(error) if turn.is_some() => {
                let has_diverged = matches!(error, PartitionError::CommittedDiverged);
                self.fail(node, error, if has_diverged { Remedy::Wipe } else { Remedy::Reopen });
            }
            Err(_) => {}
        }
        false
    }
}
