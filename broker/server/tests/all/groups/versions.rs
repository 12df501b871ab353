//! Every group API, at every version, both when it succeeds and when it fails.

use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};

use super::*;

#[tokio::test]
async fn find_coordinator_creates_the_topic_and_names_a_node() {
    let broker = Broker::start(&QUICK, &[]).await;
    let (mut peer, port) = (broker.connect().await, broker.server.address().port().into());
    for version in versions::<FindCoordinatorRequest>() {
        let request = match version {
            ..4 => FindCoordinatorRequest::default().with_key("g".into()),
            _ => FindCoordinatorRequest::default()
                .with_coordinator_keys(vec!["h".into(), "g".into()]),
        };
        let mut find = async |key_type| {
            let response =
                peer.call_at(version, &request.clone().with_key_type(key_type)).await.unwrap();
            match response.coordinators.get(1) {
                Some(found) => answer(found.error_code, (found.node_id.0, found.port)),
                None => answer(response.error_code, (response.node_id.0, response.port)),
            }
        };
        assert_eq!(find(0).await, Ok((1, port)));
        if version > 0 {
            assert_eq!((find(1).await, find(9).await), (Ok((1, port)), Err(InvalidRequest)));
        }
    }
}

#[tokio::test]
async fn join_group_forms_a_generation() {
    let (_broker, mut peer) = start(&[]).await;
    for version in versions::<JoinGroupRequest>() {
        let request = join_request(&"".into()).with_group_id(group(&version.to_string()));
        let mut joined = peer.call_at(version, &request).await.unwrap();
        if version >= 4 {
            assert_eq!(joined.error_code, MemberIdRequired.code());
            joined = peer
                .call_at(version, &request.clone().with_member_id(joined.member_id))
                .await
                .unwrap();
        }
        assert_eq!(
            (joined.error_code, joined.generation_id, &joined.leader),
            (0, 1, &joined.member_id)
        );
        assert!(
            joined.member_id.starts_with("test-") && joined.members[0].metadata == SUBSCRIPTION
        );

        for (wrong, error) in [
            (request.clone().with_group_id(group("")), InvalidGroupId),
            (request.clone().with_session_timeout_ms(9), InvalidSessionTimeout),
            (request.clone().with_session_timeout_ms(i32::MAX), InvalidSessionTimeout),
            (request.clone().with_member_id("stranger".into()), UnknownMemberId),
            (request.clone().with_protocol_type("other".into()), InconsistentGroupProtocol),
        ] {
            let refused = peer.call_at(version, &wrong).await.unwrap();
            assert_eq!((refused.error_code, refused.generation_id), (error.code(), -1));
            assert_eq!(refused.protocol_name.is_none(), version >= 7);
        }
    }
}

#[tokio::test]
async fn join_group_lets_a_static_leader_back_in_without_a_rebalance() {
    let (_broker, mut peer) = start(&[]).await;
    let request = join_request(&"".into()).with_group_instance_id(Some("i".into()));
    let mut last = peer.call(&request).await.unwrap();
    assert_eq!(peer.call(&sync_request(&last)).await.unwrap().error_code, 0);
    for version in versions::<JoinGroupRequest>().filter(|version| *version >= 5) {
        let joined = peer.call_at(version, &request).await.unwrap();
        assert_eq!((joined.error_code, joined.generation_id), (0, 1));
        assert_eq!(
            (joined.skip_assignment, joined.leader == joined.member_id),
            (version >= 9, version >= 9)
        );
        let beat = heartbeat_request(&last).with_group_instance_id(Some("i".into()));
        assert_eq!(peer.call(&beat).await.unwrap().error_code, FencedInstanceId.code());
        last = joined;
    }
}

#[tokio::test]
async fn sync_group_and_heartbeat_serve_members_of_the_generation() {
    let (_broker, mut peer) = start(&[]).await;
    let joined = peer.settle_in().await;
    let cases = [
        (joined.clone(), Ok(())),
        (joined.clone().with_generation_id(7), Err(IllegalGeneration)),
        (joined.clone().with_member_id("stranger".into()), Err(UnknownMemberId)),
    ];
    for (member, expected) in &cases {
        for version in versions::<SyncGroupRequest>() {
            let response = peer.call_at(version, &sync_request(member)).await.unwrap();
            assert_eq!(
                answer(response.error_code, response.assignment),
                expected.map(|()| "all".into())
            );
        }
        for version in versions::<HeartbeatRequest>() {
            let response = peer.call_at(version, &heartbeat_request(member)).await.unwrap();
            assert_eq!(answer(response.error_code, ()), *expected);
        }
    }
    for protocol in [None, Some("other".into())] {
        let response =
            peer.call(&sync_request(&joined).with_protocol_name(protocol)).await.unwrap();
        assert_eq!(response.error_code, InconsistentGroupProtocol.code());
    }
}

#[tokio::test]
async fn leave_group_removes_a_member_once() {
    let (_broker, mut peer) = start(&[]).await;
    for version in versions::<LeaveGroupRequest>() {
        let (id, request) = (peer.settle_in().await.member_id, LeaveGroupRequest::default());
        let request = match version {
            ..3 => request.with_member_id(id),
            _ => request.with_members(vec![MemberIdentity::default().with_member_id(id)]),
        };
        for expected in [0, UnknownMemberId.code()] {
            let response =
                peer.call_at(version, &request.clone().with_group_id(group("g"))).await.unwrap();
            assert_eq!(
                response.members.first().map_or(response.error_code, |it| it.error_code),
                expected
            );
        }
        assert_eq!(
            peer.call_at(version, &request).await.unwrap().error_code,
            InvalidGroupId.code()
        );
    }
}

#[tokio::test]
async fn offset_commit_answers_for_each_partition() {
    let (_broker, mut peer) = start(&[]).await;
    for version in versions::<OffsetCommitRequest>() {
        let mut request = commit_request(version.into());
        let good = request.topics[0].partitions[0].clone();
        let wordy = good
            .clone()
            .with_committed_metadata(Some("x".repeat(4097).into()))
            .with_committed_offset(0);
        request.topics[0].partitions = vec![good.clone().with_partition_index(1), good, wordy];
        let response = peer.call_at(version, &request).await.unwrap();
        let codes: Vec<_> = response.topics[0].partitions.iter().map(|it| it.error_code).collect();
        assert_eq!(codes, [UnknownTopicOrPartition.code(), 0, OffsetMetadataTooLarge.code()]);
        assert_eq!(peer.committed().await, Ok(vec![version.into()]));

        let lost =
            commit_request(1).with_group_id(group("other")).with_generation_id_or_member_epoch(1);
        let error = if version >= 9 { GroupIdNotFound } else { IllegalGeneration };
        assert_eq!(peer.commit_at(version, &lost).await, Err(error));
    }
}

/// The offset, epoch and metadata of partitions 0 and 1.
async fn fetch_at(peer: &mut Peer, version: i16) -> Answer<Vec<(i64, i32, String)>> {
    let shown = |offset, epoch, metadata: &Option<StrBytes>| {
        (offset, epoch, metadata.as_ref().unwrap().to_string())
    };
    let request = OffsetFetchRequest::default();
    if version >= 8 {
        let topic = OffsetFetchRequestTopics::default()
            .with_name(name("t"))
            .with_partition_indexes(vec![0, 1]);
        let wanted = OffsetFetchRequestGroup::default().with_topics(Some(vec![topic]));
        let request = request.with_groups(vec![wanted.clone(), wanted.with_group_id(group("g"))]);
        let group = peer.call_at(version, &request).await.unwrap().groups.remove(1);
        let all = group.topics.iter().flat_map(|topic| &topic.partitions);
        let all = all.map(|it| shown(it.committed_offset, it.committed_leader_epoch, &it.metadata));
        return answer(group.error_code, all.collect());
    }
    let topic =
        OffsetFetchRequestTopic::default().with_name(name("t")).with_partition_indexes(vec![0, 1]);
    let request = request.with_group_id(group("g")).with_topics(Some(vec![topic]));
    let response = peer.call_at(version, &request).await.unwrap();
    let all = response.topics.iter().flat_map(|topic| &topic.partitions);
    let all = all.map(|it| {
        answer(it.error_code, shown(it.committed_offset, it.committed_leader_epoch, &it.metadata))
    });
    answer(response.error_code, ()).and(all.collect())
}

#[tokio::test]
async fn offset_fetch_gives_what_was_committed() {
    let broker = Broker::start(&QUICK, &[plain()]).await;
    let mut peer = broker.connect().await;
    for version in versions::<OffsetFetchRequest>() {
        assert_eq!(fetch_at(&mut peer, version).await, Err(NotCoordinator));
    }
    let (mut peer, mut request) = (ready(peer).await, commit_request(42));
    let partition = &mut request.topics[0].partitions[0];
    (partition.committed_leader_epoch, partition.committed_metadata) = (3, Some("note".into()));
    peer.commit(request).await.unwrap();
    for version in versions::<OffsetFetchRequest>() {
        let epoch = if version >= 5 { 3 } else { -1 };
        assert_eq!(
            fetch_at(&mut peer, version).await.unwrap(),
            [(42, epoch, "note".into()), (-1, -1, "".into())]
        );
    }
}

#[tokio::test]
async fn offset_delete_spares_what_the_group_reads() {
    let (_broker, mut peer) = start(&[]).await;
    peer.create(creatable("u")).await.unwrap();
    let topics = ["missing", "t", "u"].map(|topic| {
        let partitions = vec![OffsetDeleteRequestPartition::default()];
        OffsetDeleteRequestTopic::default().with_name(name(topic)).with_partitions(partitions)
    });
    let request =
        OffsetDeleteRequest::default().with_group_id(group("g")).with_topics(topics.into());
    assert_eq!(peer.call(&request).await.unwrap().error_code, GroupIdNotFound.code());

    let joined = peer.settle_in().await;
    peer.commit(commit_as(&joined, 1)).await.unwrap();
    let mut other = commit_as(&joined, 2);
    other.topics[0].name = name("u");
    peer.commit(other).await.unwrap();
    let response = peer.call(&request).await.unwrap();
    let codes: Vec<_> = response.topics.iter().map(|it| it.partitions[0].error_code).collect();
    assert_eq!(codes, [UnknownTopicOrPartition.code(), GroupSubscribedToTopic.code(), 0]);
    assert_eq!(peer.committed().await, Ok(vec![1]));
}

#[tokio::test]
async fn list_groups_covers_every_partition_and_filters_by_state_and_type() {
    let (_broker, mut peer) = start(&[("offsets.topic.num.partitions", "2")]).await;
    peer.settle_in().await;
    let commit = commit_request(1).with_group_id(group("h"));
    eventually("h is loaded", async || peer.commit(commit.clone()).await.is_ok()).await;
    let mut list = async |version, states: &[&'static str], types: &[&'static str]| {
        let request = ListGroupsRequest::default()
            .with_states_filter(states.iter().map(|it| (*it).into()).collect())
            .with_types_filter(types.iter().map(|it| (*it).into()).collect());
        let groups = peer.call_at(version, &request).await.unwrap().groups;
        groups
            .iter()
            .map(|it| format!("{}:{}", it.group_id.0, it.protocol_type))
            .collect::<Vec<_>>()
    };
    for version in versions::<ListGroupsRequest>() {
        assert_eq!(list(version, &[], &[]).await, ["h:", "g:consumer"]);
    }
    assert_eq!(list(4, &[" STABLE", "unheard of"], &[]).await, ["g:consumer"]);
    assert_eq!(list(5, &["Empty"], &["Classic"]).await, ["h:"]);
    assert!(list(5, &[], &["consumer"]).await.is_empty());
}

#[tokio::test]
async fn describe_groups_shows_members_and_calls_a_missing_group_dead() {
    let (_broker, mut peer) = start(&[]).await;
    let joined = peer.settle_in().await;
    for version in versions::<DescribeGroupsRequest>() {
        let request = DescribeGroupsRequest::default()
            .with_groups(vec![group("g"), group("missing")])
            .with_include_authorized_operations(version >= 3);
        let [found, missing] = &peer.call_at(version, &request).await.unwrap().groups[..] else {
            panic!()
        };
        let member = &found.members[0];
        assert_eq!((&*found.group_state, &*found.protocol_data), ("Stable", "range"));
        assert_eq!((&member.member_id, &*member.client_host), (&joined.member_id, "/127.0.0.1"));
        assert_eq!(
            (&member.member_metadata, &*member.member_assignment),
            (&SUBSCRIPTION, &b"all"[..])
        );
        assert_eq!(found.authorized_operations > 0, version >= 3);
        let error_code = if version >= 6 { GroupIdNotFound.code() } else { 0 };
        assert_eq!((&*missing.group_state, missing.error_code), ("Dead", error_code));
    }
}

#[tokio::test]
async fn delete_groups_takes_only_groups_without_members() {
    let (_broker, mut peer) = start(&[]).await;
    peer.settle_in().await;
    for version in versions::<DeleteGroupsRequest>() {
        peer.commit(commit_request(1).with_group_id(group("h"))).await.unwrap();
        let request =
            DeleteGroupsRequest::default().with_groups_names(["g", "h", "h"].map(group).into());
        for expected in [0, GroupIdNotFound.code()] {
            let results = peer.call_at(version, &request).await.unwrap().results;
            let codes: Vec<_> = results.iter().map(|it| it.error_code).collect();
            assert_eq!(codes, [NonEmptyGroup.code(), expected]);
        }
    }
}
