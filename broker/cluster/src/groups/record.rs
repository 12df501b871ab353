//! The records of the offsets topic, in Kafka's formats, so that its tools can read them.
//!
//! A key starts with its kind, and a value with its version. From version 4 a value is flexible.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use weirlog_records::{
    Body, Header, LeaderEpoch, Offset, PartitionIndex, Timestamp, TopicId, encode_body,
};

use super::group::Group;
use super::members::Member;
use super::{Committed, OffsetKey, Profile};
use crate::coordination::Unreadable;
use crate::coordination::fields::{Reader, put_bytes, put_compact_string, put_string, put_tagged};

const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;
const GROUP_VERSION: i16 = 3;
const FLEXIBLE_VERSION: i16 = 4;
/// The only version of an offset that has a time of expiry.
const EXPIRING_VERSION: i16 = 1;
const TOPIC_ID_TAG: usize = 0;
/// Holds the topic's id for a version that has no field for it.
const TOPIC_ID_HEADER: &[u8] = b"weirlog.topic.id";

/// With no value, a record is a tombstone.
pub(super) enum Record {
    Offset {
        group: String,
        key: OffsetKey,
        value: Option<Committed>,
    },
    Group {
        group: String,
        value: Option<StoredGroup>,
    },
    /// A kind that belongs to another protocol.
    Foreign,
}

pub(super) struct StoredGroup {
    pub protocol_type: String,
    pub generation: i32,
    pub protocol: Option<String>,
    pub leader: Option<String>,
    pub since: Option<Timestamp>,
    pub members: Vec<(String, Member)>,
}

pub(super) fn encode_offset(group: &str, at: &OffsetKey, committed: Option<&Committed>) -> Vec<u8> {
    let mut key = start_key(OFFSET_KEY, group);
    put_string(&mut key, Some(&at.topic));
    key.put_i32(at.index.0);
    let Some(committed) = committed else { return body(&key, None, None) };

    let (mut value, topic_id) = (Vec::new(), committed.topic_id.as_ref().map(|id| &id.0[..]));
    if let Some(expires_at) = committed.expires_at {
        value.put_i16(EXPIRING_VERSION);
        value.put_i64(committed.offset.0);
        put_string(&mut value, Some(&committed.metadata));
        value.put_i64(committed.at.0);
        value.put_i64(expires_at.0);
        return body(&key, Some(&value), topic_id);
    }
    value.put_i16(FLEXIBLE_VERSION);
    value.put_i64(committed.offset.0);
    value.put_i32(committed.leader_epoch.0);
    put_compact_string(&mut value, &committed.metadata);
    value.put_i64(committed.at.0);
    put_tagged(&mut value, &[(TOPIC_ID_TAG, topic_id)]);
    body(&key, Some(&value), None)
}

pub(super) fn encode_group(
    group: &Group,
    assignments: Option<&BTreeMap<String, Bytes>>,
) -> Vec<u8> {
    let mut value = Vec::new();
    value.put_i16(GROUP_VERSION);
    put_string(&mut value, Some(&group.protocol_type));
    value.put_i32(group.generation);
    put_string(&mut value, group.protocol.as_deref());
    put_string(&mut value, group.leader.as_deref());
    value.put_i64(group.since.map_or(-1, |since| since.0));
    value.put_i32(group.members.len() as i32);
    for (id, member) in group.members.iter() {
        let profile = member.profile();
        put_string(&mut value, Some(id));
        put_string(&mut value, profile.instance_id.as_deref());
        put_string(&mut value, Some(&profile.client_id));
        put_string(&mut value, Some(&profile.client_host));
        value.put_i32(profile.rebalance_timeout_ms);
        value.put_i32(profile.session_timeout_ms);
        put_bytes(&mut value, &member.metadata(group.protocol.as_deref().unwrap_or_default()));
        let assignment = assignments.map_or(Some(member.assignment()), |all| all.get(id));
        put_bytes(&mut value, assignment.map_or(&[], |bytes| bytes));
    }
    body(&start_key(GROUP_KEY, &group.id), Some(&value), None)
}

pub(super) fn encode_group_tombstone(group: &str) -> Vec<u8> {
    body(&start_key(GROUP_KEY, group), None, None)
}

pub(super) fn decode(body: &Body<'_>) -> Result<Record, Unreadable> {
    let read = || {
        let mut key = Reader { rest: body.key?, is_flexible: false };
        Some(match key.rest.try_get_i16().ok()? {
            0..=OFFSET_KEY => Record::Offset {
                group: key.string()?,
                key: OffsetKey { topic: key.string()?.into(), index: PartitionIndex(key.i32()?) },
                value: body.value.map_or(Some(None), |value| read_offset(value, body).map(Some))?,
            },
            GROUP_KEY => Record::Group {
                group: key.string()?,
                value: body.value.map_or(Some(None), |value| read_group(value).map(Some))?,
            },
            _ => Record::Foreign,
        })
    };
    read().ok_or(Unreadable)
}

/// The topics in a consumer's metadata, which come first in every version of it.
pub(super) fn subscribed_topics(metadata: &[u8]) -> Option<Vec<String>> {
    let mut reader = Reader { rest: metadata, is_flexible: false };
    reader.rest.try_get_i16().ok().filter(|version| *version >= 0)?;
    (0..reader.count()?).map(|_| reader.string()).collect()
}

fn read_offset(value: &[u8], body: &Body<'_>) -> Option<Committed> {
    let (version, mut value) = Reader::of_value(value, FLEXIBLE_VERSION)?;
    let offset = Offset(value.i64()?);
    let leader_epoch = LeaderEpoch(if version >= 3 { value.i32()? } else { -1 });
    let (metadata, at) = (value.string()?, Timestamp(value.i64()?));
    let expires_at = if version == EXPIRING_VERSION { value.time()? } else { None };
    let header = || body.headers().find(|header| header.key == TOPIC_ID_HEADER)?.value;
    let topic_id = value.tagged([TOPIC_ID_TAG])?[0].or_else(header);
    let topic_id = topic_id.and_then(|id| id.try_into().ok()).map(TopicId);
    Some(Committed { topic_id, offset, leader_epoch, metadata, at, expires_at })
}

fn read_group(value: &[u8]) -> Option<StoredGroup> {
    let (version, mut value) = Reader::of_value(value, FLEXIBLE_VERSION)?;
    let (protocol_type, generation) = (value.string()?, value.i32()?);
    let (protocol, leader) = (value.nullable_string()?, value.nullable_string()?);
    let since = if version >= 2 { value.time()? } else { None };
    let mut members = Vec::new();
    for _ in 0..value.count()? {
        let id = value.string()?;
        let instance_id = if version >= 3 { value.nullable_string()? } else { None };
        let (client_id, client_host) = (value.string()?, value.string()?);
        let rebalance_timeout_ms = if version >= 1 { Some(value.i32()?) } else { None };
        let session_timeout_ms = value.i32()?;
        let profile = Profile {
            instance_id,
            client_id,
            client_host,
            session_timeout_ms,
            rebalance_timeout_ms: rebalance_timeout_ms.unwrap_or(session_timeout_ms),
            protocols: vec![(protocol.clone()?, value.bytes()?)],
        };
        members.push((id, Member::new(profile, value.bytes()?)));
        value.tagged([])?;
    }
    Some(StoredGroup { protocol_type, generation, protocol, leader, since, members })
}

fn start_key(kind: i16, group: &str) -> Vec<u8> {
    let mut key = kind.to_be_bytes().to_vec();
    put_string(&mut key, Some(group));
    key
}

fn body(key: &[u8], value: Option<&[u8]>, topic_id: Option<&[u8]>) -> Vec<u8> {
    let header = topic_id.map(|id| Header { key: TOPIC_ID_HEADER, value: Some(id) });
    let mut body = Vec::new();
    encode_body(&mut body, Some(key), value, header.into_iter());
    body
}
