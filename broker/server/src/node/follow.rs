//! The follower's end of replication: one stream to each node that leads something which this one holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use weirlog_records::{BrokerEpoch, LeaderEpoch, NodeId, PartitionId};

use super::{Node, View};
use crate::partition::Supply;
use crate::peers::{Fetch, POLL};
use crate::replica::Replica;

/// A fetch that takes this long is given up, and the session begun again.
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(100);
/// Changes that come this close together begin one new session between them.
const SETTLE: Duration = Duration::from_millis(5);

type Followed = BTreeMap<PartitionId, (Arc<Replica>, LeaderEpoch)>;

/// Keeps a stream going for each other node.
pub(super) async fn run(node: Arc<Node>, epoch: BrokerEpoch) {
    let (mut views, mut streams) = (node.view.subscribe(), BTreeSet::new());
    loop {
        let view = views.borrow_and_update().clone();
        for &leader in view.metadata.brokers().keys().filter(|leader| **leader != node.id) {
            if streams.insert(leader) {
                node.spawn(follow(node.clone(), epoch, leader));
            }
        }
        drop(view);
        if views.changed().await.is_err() {
            return;
        }
    }
}

async fn follow(node: Arc<Node>, epoch: BrokerEpoch, leader: NodeId) {
    let mut views = node.view.subscribe();
    for session in 0.. {
        let followed = led_by(&views.borrow_and_update().clone(), leader);
        let stream = async {
            if followed.is_empty() {
                return std::future::pending().await;
            }
            let error = stream(&node, epoch, leader, session, &followed).await;
            tracing::debug!("the stream from node {leader} broke: {error}");
            sleep(RETRY).await;
        };
        tokio::select! {
            () = stream => {}
            () = changed(&mut views, leader, &followed) => sleep(SETTLE).await,
        }
    }
}

fn led_by(view: &View, leader: NodeId) -> Followed {
    let led =
        view.metadata.assignments().filter(|(_, assignment)| assignment.leader == Some(leader));
    led.filter_map(|(id, assignment)| Some((id, (view.replica(id).ok()?, assignment.leader_epoch))))
        .collect()
}

async fn changed(views: &mut watch::Receiver<Arc<View>>, leader: NodeId, followed: &Followed) {
    while views.changed().await.is_ok() {
        let now = led_by(&views.borrow_and_update().clone(), leader);
        let is_same = now.len() == followed.len()
            && now
                .values()
                .zip(followed.values())
                .all(|(one, other)| Arc::ptr_eq(&one.0, &other.0) && one.1 == other.1);
        if !is_same {
            return;
        }
    }
}

/// Runs one session until it fails.
async fn stream(
    node: &Arc<Node>,
    epoch: BrokerEpoch,
    leader: NodeId,
    session: u64,
    followed: &Followed,
) -> String {
    let mut to_ask: BTreeSet<PartitionId> = followed.keys().copied().collect();
    let mut resting: Vec<PartitionId> = Vec::new();
    let (mut is_first, mut rested_at) = (true, Instant::now());
    loop {
        if rested_at.elapsed() >= POLL {
            to_ask.extend(resting.drain(..));
            let changed =
                followed.iter().filter(|(_, (replica, _))| replica.take_news_for_leader());
            to_ask.extend(changed.map(|(id, _)| *id));
            rested_at = Instant::now();
        }
        // With `fsync = "always"`, the writes of one answer share a round of syncs before they are reported.
        let replicas = || to_ask.iter().map(|id| (*id, &followed[id].0));
        let deadline = Instant::now() + POLL;
        join_all(replicas().map(|(_, replica)| replica.synced(deadline))).await;
        let wants = replicas().filter_map(|(id, replica)| {
            Some((id, replica.partition.want().filter(|w| w.0 == leader)?.1))
        });
        let wants: Vec<_> = wants.collect();
        to_ask = wants
            .iter()
            .filter(|(_, want)| want.safe_end < want.end.offset)
            .map(|(id, _)| *id)
            .collect();

        let fetch = Fetch { epoch, session, is_first: std::mem::take(&mut is_first), wants };
        let answer = match node.ask(leader, fetch, FETCH_TIMEOUT).await {
            Ok(answer) => answer,
            Err(error) => return error.to_string(),
        };
        let supplies: Vec<(Arc<Replica>, Supply)> = answer
            .into_iter()
            .filter_map(|(id, supply)| Some((followed.get(&id)?.0.clone(), supply)))
            .collect();
        let moved = supplies.iter().filter(|(_, supply)| supply.moves_the_log());
        to_ask.extend(moved.map(|(replica, _)| replica.partition.id()));
        // A partition that cannot take its writes rests, so that it does not spin the stream.
        for id in Replica::follow_all(node, supplies).await {
            to_ask.remove(&id);
            resting.push(id);
        }
    }
}
