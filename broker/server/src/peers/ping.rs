//! A voter's probe of a node. It is a long poll, so a process that dies breaks one at once.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use weirlog_records::NodeId;
use weirlog_wire::peer::Lane;

use super::Question;
use crate::node::Node;

/// How long a probe is held when there is nothing new to say.
pub(crate) const PING_WAIT: Duration = Duration::from_millis(400);

#[derive(Serialize, Deserialize)]
pub(crate) struct Ping {
    /// Whether the asker already counts the node as ready.
    pub is_active: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pong {
    pub incarnation: u64,
    pub is_ready: bool,
}

impl Question for Ping {
    const KIND: u16 = 1;
    const LANE: Lane = Lane::Control;
    type Answer = Pong;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Pong, String> {
        let mut recovered = node.recovered.subscribe();
        if !self.is_active {
            let _ = timeout(PING_WAIT, recovered.wait_for(|recovered| *recovered)).await;
        } else if *recovered.borrow() {
            sleep(PING_WAIT).await;
        }
        Ok(Pong { incarnation: node.incarnation, is_ready: *recovered.borrow() })
    }
}
