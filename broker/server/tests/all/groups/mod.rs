//! Consumer groups. The helpers mean the group `g` and partition 0 of `t`.

mod failover;
mod storage;
mod versions;

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use weirlog_cluster::groups::OFFSETS_TOPIC;
use weirlog_wire::APIS;

use crate::support::*;

const QUICK: [(&str, &str); 3] = [
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "10"),
    ("offsets.topic.num.partitions", "1"),
];
/// A consumer's metadata, for the topic `t`.
const SUBSCRIPTION: Bytes = Bytes::from_static(b"\0\0\0\0\0\x01\0\x01t\0\0\0\0");
const LAST_JOIN: i16 = 9;

fn versions<R: Request>() -> RangeInclusive<i16> {
    let api = APIS.iter().find(|api| api.key == R::KEY).unwrap();
    api.min_version..=api.max_version
}

fn group(id: &str) -> GroupId {
    GroupId(id.to_owned().into())
}

/// A node whose coordinator is ready.
async fn start(settings: &[(&str, &str)]) -> (Broker, Peer) {
    let broker = Broker::start(&[&QUICK, settings].concat(), &[plain()]).await;
    let peer = ready(broker.connect().await).await;
    (broker, peer)
}

/// Waits until a node coordinates `g`.
async fn ready(mut peer: Peer) -> Peer {
    eventually("the node coordinates the group", async || {
        peer.coordinator().await.is_ok() && peer.committed().await.is_ok()
    })
    .await;
    peer
}

fn join_request(member_id: &StrBytes) -> JoinGroupRequest {
    let protocol =
        JoinGroupRequestProtocol::default().with_name("range".into()).with_metadata(SUBSCRIPTION);
    JoinGroupRequest::default()
        .with_group_id(group("g"))
        .with_member_id(member_id.clone())
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type("consumer".into())
        .with_protocols(vec![protocol])
}

fn sync_request(joined: &JoinGroupResponse) -> SyncGroupRequest {
    let share = SyncGroupRequestAssignment::default().with_member_id(joined.member_id.clone());
    SyncGroupRequest::default()
        .with_group_id(group("g"))
        .with_member_id(joined.member_id.clone())
        .with_generation_id(joined.generation_id)
        .with_protocol_type(Some("consumer".into()))
        .with_protocol_name(Some("range".into()))
        .with_assignments(vec![share.with_assignment("all".into())])
}

fn heartbeat_request(joined: &JoinGroupResponse) -> HeartbeatRequest {
    HeartbeatRequest::default()
        .with_group_id(group("g"))
        .with_member_id(joined.member_id.clone())
        .with_generation_id(joined.generation_id)
}

/// A commit from outside the group.
fn commit_request(offset: i64) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic =
        OffsetCommitRequestTopic::default().with_name(name("t")).with_partitions(vec![partition]);
    OffsetCommitRequest::default().with_group_id(group("g")).with_topics(vec![topic])
}

fn commit_as(joined: &JoinGroupResponse, offset: i64) -> OffsetCommitRequest {
    commit_request(offset)
        .with_member_id(joined.member_id.clone())
        .with_generation_id_or_member_epoch(joined.generation_id)
}

impl Peer {
    async fn coordinator(&mut self) -> Answer<i32> {
        let request = FindCoordinatorRequest::default().with_key("g".into());
        let response = self.call_at(3, &request).await.unwrap();
        answer(response.error_code, response.node_id.0)
    }

    /// Asks for an id, and sends the join that uses it.
    async fn start_joining(&mut self, session_timeout_ms: i32) {
        let given = self.call(&join_request(&"".into())).await.unwrap();
        assert_eq!(given.error_code, MemberIdRequired.code());
        let request = join_request(&given.member_id).with_session_timeout_ms(session_timeout_ms);
        self.send_at(LAST_JOIN, &request).await.unwrap();
    }

    async fn joined(&mut self) -> Answer<JoinGroupResponse> {
        let response = self.receive::<JoinGroupRequest>(LAST_JOIN).await.unwrap();
        answer(response.error_code, response)
    }

    /// Becomes the only member of a stable group.
    async fn settle_in(&mut self) -> JoinGroupResponse {
        self.start_joining(600_000).await;
        let joined = self.joined().await.unwrap();
        assert_eq!(self.call(&sync_request(&joined)).await.unwrap().assignment, "all");
        joined
    }

    async fn heartbeat(&mut self, joined: &JoinGroupResponse) -> Answer<()> {
        answer(self.call(&heartbeat_request(joined)).await.unwrap().error_code, ())
    }

    async fn commit_at(&mut self, version: i16, request: &OffsetCommitRequest) -> Answer<()> {
        answer(self.call_at(version, request).await.unwrap().topics[0].partitions[0].error_code, ())
    }

    async fn commit(&mut self, request: OffsetCommitRequest) -> Answer<()> {
        self.commit_at(9, &request).await
    }

    /// Every offset that the group has.
    async fn committed(&mut self) -> Answer<Vec<i64>> {
        let request = OffsetFetchRequest::default().with_group_id(group("g")).with_topics(None);
        let response = self.call_at(7, &request).await.unwrap();
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        answer(response.error_code, partitions.map(|it| it.committed_offset).collect())
    }

    async fn described(&mut self) -> DescribedGroup {
        let request = DescribeGroupsRequest::default().with_groups(vec![group("g")]);
        self.call_at(5, &request).await.unwrap().groups.remove(0)
    }

    async fn until_state(&mut self, state: &str) {
        eventually(state, async || self.described().await.group_state.as_str() == state).await;
    }
}
