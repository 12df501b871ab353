//! The handshake. Its layout is the same in every release, so that any two can tell whether they
//! share a protocol version; they then speak the highest that they share.
//!
//! Big-endian: the magic, the lowest and highest version (u16), the sender and the node that it means
//! to reach (i32), whether it knows its cluster id (u8), and that id or zeros (16 bytes).

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, BufMut, Bytes};
use weirlog_records::NodeId;

use super::ClusterKeys;
use super::error::Cause;

pub(super) const MAGIC: &[u8; 8] = b"WEIRPEER";
/// What a node says in place of it, when only one end has a secret.
pub(super) const MISMATCH: &[u8; 8] = b"WEIRLOCK";
/// The size of what follows the magic.
pub(super) const HELLO_BYTES: usize = 29;
const VERSIONS: RangeInclusive<u16> = 1..=1;

pub(super) type ClusterId = [u8; 16];

/// Who this node is.
#[derive(Clone)]
pub(super) struct Identity {
    pub(super) node: NodeId,
    pub(super) cluster_id: Arc<OnceLock<ClusterId>>,
    pub(super) keys: Option<ClusterKeys>,
}

impl Identity {
    pub(super) fn hello(&self, to: NodeId) -> Vec<u8> {
        let cluster_id = self.cluster_id.get();
        let mut hello = MAGIC.to_vec();
        hello.put_u16(*VERSIONS.start());
        hello.put_u16(*VERSIONS.end());
        hello.put_i32(self.node.0);
        hello.put_i32(to.0);
        hello.put_u8(cluster_id.is_some().into());
        hello.put_slice(cluster_id.unwrap_or(&[0; 16]));
        hello
    }

    /// Whether this node may talk with the sender.
    pub(super) fn check(&self, hello: &Hello) -> Result<(), Cause> {
        let (me, Hello { versions, from, to, .. }) = (self.node, hello);
        if versions.start().max(VERSIONS.start()) > versions.end().min(VERSIONS.end()) {
            return Err(Cause::Foreign(format!(
                "node {from} speaks the protocol versions {versions:?}, and node {me} speaks \
                 {VERSIONS:?}; upgrade the older one"
            )));
        }
        if *to != me {
            return Err(Cause::Foreign(format!(
                "node {from} took node {me} for node {to}; check --voters and --node-id"
            )));
        }
        self.check_cluster(hello)
    }

    pub(super) fn check_cluster(&self, hello: &Hello) -> Result<(), Cause> {
        match (self.cluster_id.get(), &hello.cluster_id) {
            (Some(ours), Some(theirs)) if ours != theirs => Err(Cause::Foreign(format!(
                "node {} is of cluster {}, and node {} of cluster {}; \
                 check --voters and the data folders",
                hello.from,
                cluster_name(theirs),
                self.node,
                cluster_name(ours),
            ))),
            _ => Ok(()),
        }
    }
}

/// The id as Kafka's tools show it.
fn cluster_name(id: &ClusterId) -> String {
    base64::Engine::encode(&base64::engine::general_purpose::URL_SAFE_NO_PAD, id)
}

/// What the other end has said of itself.
pub(super) struct Hello {
    versions: RangeInclusive<u16>,
    pub(super) from: NodeId,
    to: NodeId,
    pub(super) cluster_id: Option<ClusterId>,
}

impl Hello {
    /// Reads the [`HELLO_BYTES`] that follow the magic.
    pub(super) fn decode(mut bytes: Bytes) -> Hello {
        Hello {
            versions: bytes.get_u16()..=bytes.get_u16(),
            from: NodeId(bytes.get_i32()),
            to: NodeId(bytes.get_i32()),
            cluster_id: (bytes.get_u8() != 0).then(|| bytes.get_u128().to_be_bytes()),
        }
    }
}
