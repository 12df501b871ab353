//! The leader's end of the one fetch stream that each other node keeps to it.
//!
//! The leader remembers what the follower last wanted of each partition, so a request names only those
//! that changed, and an idle partition costs nothing. After any doubt the follower starts a new session.

mod answer;
mod throttle;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use weirlog_records::{BrokerEpoch, NodeId, PartitionId};
use weirlog_wire::peer::Lane;

use self::answer::Supplies;
use self::throttle::Throttles;
use super::{Question, encode_tersely};
use crate::node::Node;
use crate::partition::{PartitionError, Supply, Want};

/// How long a fetch waits for writes. News that is not urgent, such as the watermark, waits with it.
pub(crate) const POLL: Duration = Duration::from_millis(500);
/// How soon a move that has used up its throttle is looked at again.
const THROTTLE_PAUSE: Duration = Duration::from_millis(50);
const PARTITION_BYTES: usize = 1 << 20;
const ANSWER_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Fetch {
    pub epoch: BrokerEpoch,
    pub session: u64,
    /// Whether `wants` is the whole list, and begins the session.
    pub is_first: bool,
    pub wants: Vec<(PartitionId, Want)>,
}

/// A node's sessions with its followers.
#[derive(Default)]
pub(crate) struct Feeds {
    sessions: RwLock<BTreeMap<NodeId, Arc<Feed>>>,
    throttles: Mutex<Throttles>,
}

struct Feed {
    follower: (NodeId, BrokerEpoch),
    session: u64,
    state: Mutex<FeedState>,
    urgent: Notify,
}

#[derive(Default)]
struct FeedState {
    /// A want is taken out when it is answered with writes, until the follower sends the next.
    wants: BTreeMap<PartitionId, Want>,
    /// The partitions to look at, in the order in which they changed, so that none starves.
    queue: VecDeque<PartitionId>,
    queued: BTreeSet<PartitionId>,
}

impl FeedState {
    fn mark(&mut self, id: PartitionId) {
        if self.wants.contains_key(&id) && self.queued.insert(id) {
            self.queue.push_back(id);
        }
    }

    fn next(&mut self) -> Option<(PartitionId, Option<Want>)> {
        let id = self.queue.pop_front()?;
        self.queued.remove(&id);
        Some((id, self.wants.get(&id).copied()))
    }
}

impl Feeds {
    /// Notes that a partition has something new for a follower.
    pub fn mark(&self, follower: NodeId, id: PartitionId, is_urgent: bool) {
        if let Some(feed) = self.sessions.read().get(&follower) {
            feed.state.lock().mark(id);
            if is_urgent {
                feed.urgent.notify_one();
            }
        }
    }
}

impl Question for Fetch {
    const KIND: u16 = 2;
    const LANE: Lane = Lane::Replication;
    type Answer = Supplies;

    fn pack(&self) -> Bytes {
        encode_tersely(self)
    }

    fn pack_answer(answer: Supplies) -> Vec<Bytes> {
        answer::pack(answer)
    }

    fn unpack_answer(bytes: Bytes) -> Result<Supplies, String> {
        answer::unpack(bytes)
    }

    async fn answer(self, node: Arc<Node>, from: NodeId) -> Result<Self::Answer, String> {
        let follower = (from, self.epoch);
        if self.is_first {
            let feed = Feed {
                follower,
                session: self.session,
                state: Mutex::default(),
                urgent: Notify::new(),
            };
            node.feeds.sessions.write().insert(from, Arc::new(feed));
        }
        let feed = node.feeds.sessions.read().get(&from).cloned();
        let feed = feed
            .filter(|feed| (feed.follower, feed.session) == (follower, self.session))
            .ok_or("the session is over")?;
        for (id, want) in self.wants {
            let mut state = feed.state.lock();
            state.wants.insert(id, want);
            state.mark(id);
        }

        let (mut answer, deadline) = (BTreeMap::new(), Instant::now() + POLL);
        loop {
            let mut wake = deadline;
            if !feed.state.lock().queue.is_empty() {
                let (supplies, is_throttled) = if feed.is_at_hand(&node) {
                    feed.gather(&node)
                } else {
                    let (on, feed) = (node.clone(), feed.clone());
                    node.replicate(move || feed.gather(&on)).await
                };
                answer.extend(supplies);
                if is_throttled {
                    wake = wake.min(Instant::now() + THROTTLE_PAUSE);
                }
            }
            if Instant::now() >= deadline || answer.values().any(Supply::moves_the_log) {
                return Ok(answer.into_iter().collect());
            }
            let _ = timeout_at(wake, feed.urgent.notified()).await;
        }
    }
}

impl Feed {
    /// Whether the queued partitions can be answered with no file read.
    fn is_at_hand(&self, node: &Node) -> bool {
        let state = self.state.lock();
        let wants = Vec::from_iter(
            state
                .queue
                .iter()
                .filter_map(|id| state.wants.get_key_value(id))
                .map(|(id, want)| (*id, *want)),
        );
        drop(state);
        let view = node.view();
        wants.into_iter().all(|(id, want)| {
            view.replica(id).ok().is_none_or(|replica| replica.partition.has_at_hand(want))
        })
    }

    /// Looks at the queued partitions until an answer is full. Says too whether a move was held back.
    fn gather(&self, node: &Arc<Node>) -> (Supplies, bool) {
        let (mut supplies, mut bytes, mut held_back) = (Vec::new(), 0, Vec::new());
        let (queued, mut senders) = (self.state.lock().queue.len(), None);
        for _ in 0..queued {
            let Some((id, want)) = self.state.lock().next() else { break };
            // A partition that is not ready is marked again when it is. An older view could miss that mark.
            let view = node.view();
            let (Some(want), Ok(replica)) = (want, view.replica(id)) else { continue };
            let limits = match replica.partition.is_copying(self.follower.0) {
                true => {
                    throttle::limits(&view.metadata, id, (node.id, self.follower.0), &mut senders)
                }
                false => Vec::new(),
            };
            let max_bytes = limits.iter().fold(PARTITION_BYTES, |most, limit| {
                most.min(node.feeds.throttles.lock().allowance(*limit))
            });
            let committed = replica.partition.committed();
            let supply = replica.partition.supply(self.follower, want, max_bytes, node.now());
            if replica.partition.committed() != committed {
                replica.stir_except(node, Some(self.follower.0));
            } else if replica.partition.visit_followers(|_, _| {}) {
                node.report_soon();
            }
            match supply {
                Ok(supply) => {
                    bytes += supply.size_bytes();
                    for limit in &limits {
                        node.feeds.throttles.lock().charge(*limit, supply.size_bytes());
                    }
                    if supply.moves_the_log() {
                        self.state.lock().wants.remove(&id);
                    }
                    held_back.extend((max_bytes == 0).then_some(id));
                    supplies.push((id, supply));
                }
                Err(
                    error @ (PartitionError::Log(_)
                    | PartitionError::Ids(_)
                    | PartitionError::Ledger(_)),
                ) => node.warn(format_args!("{}: cannot replicate: {error}", replica.name)),
                Err(_) => {}
            }
            if bytes >= ANSWER_BYTES {
                break;
            }
        }
        held_back.iter().for_each(|id| self.state.lock().mark(*id));
        (supplies, !held_back.is_empty())
    }
}
