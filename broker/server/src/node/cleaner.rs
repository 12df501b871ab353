//! Retention and compaction: a node chooses what goes from the partitions that it leads, and compacts
//! all that it holds, one at a time, so that one buffer of keys serves them all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};
use weirlog_cluster::Command;
use weirlog_records::{Offset, PartitionId};

use super::Node;
use crate::partition::{PartitionError, Rules};
use crate::replica::WaitError;

/// A node that is started again and again must still get to its first check.
const FIRST_CHECK: Duration = Duration::from_secs(30);
/// How soon a replica follows a choice that the metadata has committed.
const COMPACT_INTERVAL: Duration = Duration::from_millis(250);
/// How long a partition that could not be compacted is left alone.
const RETRY: Duration = Duration::from_secs(15);

pub(super) async fn choose(node: Arc<Node>) {
    let every = |ms| {
        let period = Duration::from_millis(ms);
        let mut timer = interval_at(Instant::now() + period.min(FIRST_CHECK), period);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        timer
    };
    let mut retention = every(node.config.retention_check_interval_ms);
    let mut compaction = every(node.config.cleaner_backoff_ms);
    loop {
        let rules = tokio::select! {
            _ = retention.tick() => Rules { retention: true, compaction: false },
            _ = compaction.tick() => Rules { retention: false, compaction: true },
        };
        let (view, now) = (node.view(), node.now());
        let partitions = view.replicas().map(|replica| &replica.partition);
        let choices: Vec<_> =
            partitions.filter_map(|one| Some((one.id(), one.next_cleaning(rules, now)?))).collect();
        drop(view);
        // They are made again for as long as the metadata does not show them.
        if !choices.is_empty() {
            let _ = node.propose(Command::Clean(choices)).await;
        }
    }
}

pub(super) async fn compact(node: Arc<Node>) {
    let mut failed: BTreeMap<PartitionId, Instant> = BTreeMap::new();
    loop {
        failed.retain(|_, at| at.elapsed() < RETRY);
        let (metadata, mut has_worked) = (node.view().metadata.clone(), false);
        for (id, held) in metadata.assignments() {
            if held.cleaning.compacted == Offset(0) || failed.contains_key(&id) {
                continue;
            }
            let Ok(replica) = node.view().replica(id) else { continue };
            match replica.compact(&node).await {
                Ok(has_run) => has_worked |= has_run,
                Err(WaitError::TimedOut) => drop(failed.insert(id, Instant::now())),
                Err(WaitError::Partition(PartitionError::NotLeader | PartitionError::Busy(_))) => {}
                Err(error) => {
                    node.warn(format_args!(
                        "{} keeps records that it cannot compact: {error}",
                        replica.name
                    ));
                    failed.insert(id, Instant::now());
                }
            }
        }
        if !has_worked {
            sleep(COMPACT_INTERVAL).await;
        }
    }
}
