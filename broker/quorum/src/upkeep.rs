//! Raft's settings, and the tasks that do what they cannot say: bound the log in bytes, run the clock
//! only when there is a peer, finish a change of membership, and replace a leader known to be dead.

use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::raft::TransferLeaderRequest;
use openraft::{Config, SnapshotPolicy};

use crate::Error;
use crate::local::{Local, Metrics, leads};
use crate::log::Log;
use crate::types::{Raft, Types};

/// A voter backs no other candidate for this long after it heard from the leader. It stands itself
/// after a further half to whole of this.
pub(crate) const LEASE: Duration = Duration::from_millis(1200);

/// A leader that no majority has answered for this long must assume that it was replaced.
pub(crate) const MAX_LEADER_SILENCE: Duration = LEASE.saturating_mul(2);

/// The time between two voters' bids to replace a dead leader.
const BID_GAP: Duration = Duration::from_millis(60);

const JOINT_PAUSE: Duration = Duration::from_millis(250);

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
        election_timeout_min: LEASE.as_millis() as u64 / 2,
        election_timeout_max: LEASE.as_millis() as u64,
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

/// Bounds the log and switches the clock, until Raft stops.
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

/// Finishes each joint membership that a crash or a cancelled call has left, until Raft stops.
pub(crate) async fn finish_joints(local: Arc<Local>) -> Result<(), Error> {
    loop {
        local.wait(|now| leads(now) && now.membership_config.get_joint_config().len() > 1).await?;
        if let Err(error) = local.reseat().await {
            tracing::debug!("a change of the quorum's membership is still unfinished: {error}");
        }
        tokio::time::sleep(JOINT_PAUSE).await;
    }
}

/// Bids for the lead whenever the leader is suspected. A bid starts with a pre-vote, so it comes to
/// nothing unless a majority has given up on that leader too.
pub(crate) async fn replace_suspects(local: Arc<Local>) -> Result<(), Error> {
    let mut suspected = local.suspected.subscribe();
    suspected.mark_changed();
    while suspected.changed().await.is_ok() {
        let Some(vote) = *suspected.borrow_and_update() else { continue };
        let dead = vote.leader_id.node_id;
        let bidders: Vec<_> =
            local.look(|now| now.membership_config.voter_ids().filter(|&it| it != dead).collect());
        let Some(rank) = bidders.iter().position(|&seat| seat == local.me()) else { continue };
        // A transfer to any other node ends the lease here, and does no more.
        let _ =
            local.raft.handle_transfer_leader(TransferLeaderRequest::new(vote, dead, None)).await?;
        let started = tokio::time::Instant::now();
        let mut pause = BID_GAP * rank as u32;
        let has_moved_on = |now: &Metrics| now.vote != vote;
        while started.elapsed() < LEASE && !local.wait_for(pause, has_moved_on).await? {
            local.raft.trigger().elect(true).await?;
            pause = BID_GAP * bidders.len().max(2) as u32;
        }
    }
    Ok(())
}
