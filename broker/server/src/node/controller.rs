//! The controller's work. Every voter probes every node, and the one that leads the quorum acts.
//!
//! Its verdicts are never forwarded, so those of a controller that was paused and deposed die with it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use weirlog_cluster::{Command, Election, Liveness, Sign};
use weirlog_records::NodeId;

use super::Node;
use crate::peers::{AskError, PING_WAIT, Ping};

const TICK: Duration = Duration::from_millis(200);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// The pause between two probes of a node that is not answering, or is not active.
const PROBE_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Findings {
    liveness: Mutex<Liveness>,
    is_news: Notify,
}

pub(super) async fn run(node: Arc<Node>) {
    let (findings, mut probed) = (Arc::<Findings>::default(), BTreeSet::new());
    let mut metadata = node.quorum.watch();
    let mut balanced_at = Instant::now();
    loop {
        tokio::select! {
            changed = metadata.changed() => if changed.is_err() { return },
            () = findings.is_news.notified() => {}
            () = sleep(TICK) => {}
        }
        let image = metadata.borrow_and_update().clone();
        for &peer in image.brokers().keys().filter(|peer| probed.insert(**peer)) {
            node.spawn(probe(node.clone(), peer, findings.clone()));
        }
        if !node.quorum.is_leader() {
            continue;
        }
        let config = &node.config;
        let mut commands = findings.liveness.lock().verdicts(
            &image,
            config.broker_session_timeout_ms,
            node.now().monotonic_ms,
        );
        if config.auto_leader_rebalance
            && balanced_at.elapsed().as_secs() >= config.leader_imbalance_check_interval_seconds
        {
            balanced_at = Instant::now();
            let partitions = image.misplaced_leaders();
            commands.extend(
                (!partitions.is_empty())
                    .then_some(Command::Elect { election: Election::Preferred, partitions }),
            );
        }
        for command in commands {
            let status = match &command {
                Command::SetStatus { node, status, .. } => Some((*node, *status)),
                _ => None,
            };
            if let (Ok(Ok(_)), Some((peer, status))) =
                (node.quorum.propose_as_leader(command).await, status)
            {
                tracing::info!("node {peer} is now {status:?}");
            }
        }
    }
}

async fn probe(node: Arc<Node>, peer: NodeId, findings: Arc<Findings>) {
    let (mut metadata, mut is_answering) = (node.quorum.watch(), false);
    loop {
        let is_voter = node.quorum.members().get(&node.id).is_some_and(|member| member.is_voter);
        let Some(broker) =
            metadata.borrow_and_update().brokers().get(&peer).cloned().filter(|_| is_voter)
        else {
            sleep(PING_WAIT).await;
            continue;
        };
        let sign = match node.ask(peer, Ping { is_active: broker.is_active() }, PROBE_TIMEOUT).await
        {
            Ok(pong) if pong.incarnation != broker.incarnation => Some(Sign::Gone),
            Ok(pong) => Some(if pong.is_ready { Sign::Ready } else { Sign::Starting }),
            Err(AskError::Peer(error)) if error.is_refused() => {
                node.quorum.suspect(peer);
                Some(Sign::Gone)
            }
            Err(_) => None,
        };
        if let Some(sign) = sign {
            findings.liveness.lock().heard(peer, broker.epoch, sign, node.now().monotonic_ms);
        }
        // A connection that has just broken may mean that the port now refuses, so that is tried at once.
        let was_answering = std::mem::replace(&mut is_answering, sign.is_some());
        if was_answering && sign.is_none() {
            continue;
        }
        if !broker.is_active() || sign != Some(Sign::Ready) {
            findings.is_news.notify_one();
            let _ = timeout(PROBE_PAUSE, metadata.changed()).await;
        }
    }
}
