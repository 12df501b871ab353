//! Raft's settings, and the task that does what they cannot say: it bounds the log in bytes as well
//! as in entries, and runs the clock only when there is a peer to keep time with.

use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::{Config, SnapshotPolicy};

use crate::log::Log;
use crate::types::{Raft, Types};

/// A snapshot is taken after this many entries, which bounds what a start must apply.
pub(crate) const SNAPSHOT_EVERY_ENTRIES: u64 = 1000;

/// How far a peer may lag behind a snapshot and still catch up from the log.
const KEPT_ENTRIES: u64 = 250;

/// A log larger than this is replaced by a snapshot, however few entries it has.
pub(crate) const MAX_LOG_BYTES: usize = 8 << 20;

pub(crate) fn config() -> Config {
    Config {
        cluster_name: "weirlog".to_owned(),
        // openraft's own timeouts would take a slow sync for a dead leader.
        heartbeat_interval: 250,
        election_timeout_min: 1000,
        election_timeout_max: 2000,
        install_snapshot_timeout: 120_000,
        enable_pre_vote: Some(true),
        // A leader that resumed its term would not learn what it had committed.
        enable_leader_restore: Some(false),
        enable_tick: false,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(SNAPSHOT_EVERY_ENTRIES),
        max_in_snapshot_log_to_keep: KEPT_ENTRIES,
        api_channel_size: Some(1024),
        ..Config::default()
    }
}

/// Runs until Raft stops.
pub(crate) async fn run(raft: Raft, log: Log) -> Result<(), Fatal<Types>> {
    let mut metrics = raft.metrics();
    let mut handled = None;
    loop {
        let (has_peers, progress) = {
            let now = metrics.borrow_watched();
            let progress =
                [now.last_applied, now.snapshot, now.purged].map(|id| id.map(|id| id.index));
            (now.membership_config.nodes().count() > 1, progress)
        };
        // A request to Raft refreshes its metrics, so acting on each refresh would spin.
        if handled.replace((has_peers, progress)) != Some((has_peers, progress)) {
            raft.runtime_config().tick(has_peers);
            let [applied, snapshot, purged] = progress;
            if log.size_bytes() > MAX_LOG_BYTES {
                match snapshot {
                    Some(index) if snapshot > purged => raft.trigger().purge_log(index).await?,
                    _ if applied > snapshot => raft.trigger().snapshot().await?,
                    _ => {}
                }
            }
        }
        if metrics.changed().await.is_err() {
            return Ok(());
        }
    }
}
