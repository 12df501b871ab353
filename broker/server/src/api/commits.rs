//! What the two APIs that commit offsets share: which of a request's offsets reach the group, and how
//! its verdicts get back to their partitions.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use weirlog_cluster::groups::{Committed, GroupError, OffsetKey};
use weirlog_records::{LeaderEpoch, Offset, Timestamp};

use super::Call;
use super::groups::code;
use crate::access::Denied;
use crate::node::View;

/// Whether each offset was taken, or the code for all.
pub(super) type Verdicts = Result<Vec<Result<(), GroupError>>, i16>;

/// One partition of a request.
pub(super) struct Asked<'a> {
    pub index: i32,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: &'a Option<StrBytes>,
}

/// The offsets that the group is to judge, in the request's order.
pub(super) struct Admitted {
    view: Arc<View>,
    at: Timestamp,
    expires_at: Option<Timestamp>,
    pub offsets: Vec<(OffsetKey, Committed)>,
}

impl Admitted {
    /// With no time of retention, that is left to the broker.
    pub fn new(call: &Call, retention_ms: Option<i64>) -> Admitted {
        let at = call.node.now().wall;
        let expires_at = retention_ms.map(|ms| Timestamp(at.0.saturating_add(ms).max(0)));
        Admitted { view: call.node.view(), at, expires_at, offsets: Vec::new() }
    }

    /// Gives the partition's code so far, which is zero if it is admitted.
    pub fn offer(&mut self, allowed: &Result<(), Denied>, topic: &str, asked: Asked<'_>) -> i16 {
        if let Err(denied) = allowed {
            return denied.code();
        }
        let Some((topic_id, key)) = self.view.offset_key(topic, asked.index) else {
            return ResponseError::UnknownTopicOrPartition.code();
        };
        let committed = Committed {
            topic_id: Some(topic_id),
            offset: Offset(asked.offset),
            leader_epoch: LeaderEpoch(asked.leader_epoch),
            metadata: asked.metadata.as_deref().unwrap_or_default().to_owned(),
            at: self.at,
            expires_at: self.expires_at,
        };
        self.offsets.push((key, committed));
        0
    }
}

/// Gives the admitted partitions their codes.
pub(super) fn fill_in<'a>(codes: impl Iterator<Item = &'a mut i16>, verdicts: &Verdicts) {
    for (index, admitted) in codes.filter(|code| **code == 0).enumerate() {
        *admitted = verdicts.as_ref().map_or_else(|code| *code, |all| code(&all[index]));
    }
}
