//! The controller's judgement of which nodes are alive.
//!
//! Every voter probes every node, so a new controller already knows who has been silent. A node whose
//! process is gone is fenced at once, and one that is merely silent only after a timeout.

use std::collections::BTreeMap;

use weirlog_records::{BrokerEpoch, NodeId};

use crate::{Command, Metadata, Status};

/// A controller that has just begun, or has itself been stalled for longer than this, has not had the
/// chance to hear anyone. It listens for this long before it holds silence against a node.
const GRACE_MS: u64 = 1500;

/// What a probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// The node answered, and has opened its partitions.
    Ready,
    /// It answered, and has not.
    Starting,
    /// Its port refuses connections, or another process answers there.
    Gone,
}

/// The last sign of each node.
#[derive(Clone, Debug, Default)]
pub struct Liveness {
    signs: BTreeMap<NodeId, (BrokerEpoch, Sign, u64)>,
    /// When this node began to act as the controller without a break, and when it last did.
    acting_ms: Option<(u64, u64)>,
}

impl Liveness {
    /// Notes the outcome of a probe that was sent while the node was registered under `epoch`.
    pub fn heard(&mut self, node: NodeId, epoch: BrokerEpoch, sign: Sign, now_ms: u64) {
        self.signs.insert(node, (epoch, sign, now_ms));
    }

    /// The nodes to fence and to let back in. The controller calls it several times a second.
    pub fn verdicts(&mut self, metadata: &Metadata, timeout_ms: u64, now_ms: u64) -> Vec<Command> {
        let unbroken = self.acting_ms.filter(|(_, last_ms)| now_ms - last_ms < GRACE_MS);
        let since_ms = unbroken.map_or(now_ms, |(since_ms, _)| since_ms);
        self.acting_ms = Some((since_ms, now_ms));
        self.signs.retain(|node, _| metadata.brokers().contains_key(node));

        let mut verdicts = Vec::new();
        for (&node, broker) in metadata.brokers() {
            let unheard = (broker.epoch, Sign::Starting, now_ms);
            let known = self.signs.entry(node).or_insert(unheard);
            if known.0 != broker.epoch {
                *known = unheard;
            }
            let (epoch, sign, silent_ms) = (known.0, known.1, now_ms - known.2);
            let status = match (broker.status, sign) {
                (Status::Active, Sign::Gone) => Status::Fenced,
                (Status::Active, _) if silent_ms >= timeout_ms && now_ms - since_ms >= GRACE_MS => {
                    Status::Fenced
                }
                (Status::Fenced, Sign::Ready) if silent_ms < timeout_ms.min(GRACE_MS) / 2 => {
                    Status::Active
                }
                _ => continue,
            };
            verdicts.push(Command::SetStatus { node, epoch, status });
        }
        verdicts
    }
}
