//! Raft's name for a member: a node's id together with the random id of its metadata file.
//!
//! A node whose disk was wiped is thus a stranger to Raft. It cannot vote or acknowledge in its old
//! name, and takes its old seat over only by a change of membership.

use weirlog_records::NodeId;

use crate::types::Membership;

/// The file's id in the high half, and the node's in the low.
pub(crate) type Seat = u64;

pub(crate) fn of(node: NodeId, file_id: u32) -> Seat {
    u64::from(file_id) << 32 | u64::from(node.0.cast_unsigned())
}

/// Holds the place of a voter that was absent at the founding. No file has the id 0.
pub(crate) fn vacant(node: NodeId) -> Seat {
    of(node, 0)
}

pub(crate) fn node(seat: Seat) -> NodeId {
    NodeId((seat as u32).cast_signed())
}

/// A node's seats. It has two while a new file takes over from an old one.
pub(crate) fn held_by(membership: &Membership, holder: NodeId) -> impl Iterator<Item = Seat> {
    membership.nodes().map(|(&seat, _)| seat).filter(move |&seat| node(seat) == holder)
}

pub(crate) fn votes(membership: &Membership, seat: Seat) -> bool {
    membership.voter_ids().any(|voter| voter == seat)
}
