//! Every API, at every version that is advertised, both when it succeeds and when it fails.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, ApiVersionsRequest, BrokerId, CreateTopicsRequest,
    DeleteTopicsRequest, DescribeClusterRequest, ElectLeadersRequest, FetchRequest,
    InitProducerIdRequest, ListOffsetsRequest, ListPartitionReassignmentsRequest, MetadataRequest,
    OffsetForLeaderEpochRequest, ProduceRequest,
};
use kafka_protocol::protocol::Request;
use uuid::Uuid;
use weirlog_wire::APIS;

use crate::support::*;

pub fn versions<R: Request>() -> RangeInclusive<i16> {
    let api = APIS.iter().find(|api| api.key == R::KEY).unwrap();
    api.min_version..=api.max_version
}

async fn start() -> (Broker, Peer, Uuid) {
    let broker = Broker::start(&[("auto.create.topics.enable", "false")], &[plain()]).await;
    let mut peer = broker.connect().await;
    let id = Uuid::from_bytes(peer.describe().await.id.0);
    (broker, peer, id)
}

#[tokio::test]
async fn api_versions_lists_every_api() {
    let (_broker, mut peer, _) = start().await;
    for version in versions::<ApiVersionsRequest>() {
        let request = ApiVersionsRequest::default()
            .with_client_software_name("test".into())
            .with_client_software_version("1.0".into());
        let response = peer.call_at(version, &request).await.unwrap();
        assert_eq!((response.error_code, response.api_keys.len()), (0, APIS.len()));
    }
    let response = peer.call_at(3, &ApiVersionsRequest::default()).await.unwrap();
    assert_eq!((response.error_code, response.api_keys.len()), (InvalidRequest.code(), 0));
}

#[tokio::test]
async fn produce_stores_a_batch_or_says_why_not() {
    let (_broker, mut peer, id) = start().await;
    for (offset, version) in (0..).zip(versions::<ProduceRequest>().filter(|at| *at >= 3)) {
        let mut request = produce_request(-1, batch(&["a"]));
        request.topic_data[0].topic_id = id;
        assert_eq!(base_offset(peer.call_at(version, &request).await.unwrap()), Ok(offset));
        (request.topic_data[0].name, request.topic_data[0].topic_id) = (name("u"), Uuid::max());
        let expected = if version > BY_NAME { UnknownTopicId } else { UnknownTopicOrPartition };
        assert_eq!(base_offset(peer.call_at(version, &request).await.unwrap()), Err(expected));
    }
}

#[tokio::test]
async fn fetch_gives_records_or_says_why_not() {
    let (_broker, mut peer, id) = start().await;
    peer.produce(batch(&["a"])).await.unwrap();
    for version in versions::<FetchRequest>() {
        let mut request = fetch_request("u", 0, 0).with_isolation_level(1);
        request.topics.extend(fetch_request("t", 0, 0).topics);
        request.topics[1].topic_id = id;
        let response = peer.call_at(version, &request).await.unwrap();
        let [missing, found] = [0, 1].map(|at| &response.responses[at].partitions[0]);
        let expected = if version > BY_NAME { UnknownTopicId } else { UnknownTopicOrPartition };
        assert_eq!(missing.error_code, expected.code());
        assert_eq!((found.high_watermark, found.last_stable_offset), (1, 1));
        assert_eq!(records(found.records.as_ref().unwrap()), [(0, "a".into())]);
    }
}

#[tokio::test]
async fn list_offsets_gives_the_end_or_says_why_not() {
    let (_broker, mut peer, _) = start().await;
    peer.produce(batch(&["a"])).await.unwrap();
    for version in versions::<ListOffsetsRequest>() {
        let mut request = offsets_request(-1);
        request.topics.push(request.topics[0].clone().with_name(name("u")));
        let response = peer.call_at(version, &request).await.unwrap();
        assert_eq!(response.topics[0].partitions[0].offset, 1);
        assert_eq!(response.topics[1].partitions[0].error_code, UnknownTopicOrPartition.code());
    }
}

#[tokio::test]
async fn metadata_names_the_leader_or_says_why_not() {
    let (broker, mut peer, _) = start().await;
    for version in versions::<MetadataRequest>() {
        let topics = ["t", "u", "a/b"]
            .map(|topic| MetadataRequestTopic::default().with_name(Some(name(topic))));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.into()))
            .with_include_topic_authorized_operations(version >= 8)
            .with_include_cluster_authorized_operations((8..=10).contains(&version));
        let response = peer.call_at(version, &request).await.unwrap();
        assert_eq!(response.brokers[0].port, i32::from(broker.server.address().port()));
        assert_eq!(response.topics[0].partitions[0].leader_id, response.brokers[0].node_id);
        let codes: Vec<_> = response.topics.iter().map(|topic| topic.error_code).collect();
        assert_eq!(codes, [0, UnknownTopicOrPartition.code(), InvalidTopicException.code()]);

        let all = MetadataRequest::default().with_topics((version == 0).then(Vec::new));
        assert_eq!(peer.call_at(version, &all).await.unwrap().topics.len(), 1);
    }
}

#[tokio::test]
async fn init_producer_id_never_repeats_an_id_even_after_a_restart() {
    let (mut broker, ..) = start().await;
    let mut ids = Vec::new();
    for _ in 0..2 {
        let mut peer = broker.connect().await;
        for version in versions::<InitProducerIdRequest>() {
            let request = InitProducerIdRequest::default().with_transactional_id(None);
            let response = peer.call_at(version, &request).await.unwrap();
            assert_eq!((response.error_code, response.producer_epoch), (0, 0));
            assert!(!ids.contains(&response.producer_id));
            ids.push(response.producer_id);
        }
        broker = broker.restart(|_| {}).await;
    }
}

#[tokio::test]
async fn create_topics_creates_a_topic_once() {
    let (_broker, mut peer, _) = start().await;
    for version in versions::<CreateTopicsRequest>() {
        let topic = format!("v{version}");
        let request = CreateTopicsRequest::default().with_topics(vec![creatable(&topic)]);
        for code in [0, TopicAlreadyExists.code()] {
            assert_eq!(peer.call_at(version, &request).await.unwrap().topics[0].error_code, code);
        }
        assert_eq!(peer.read(&topic, 0).await, []);
    }
}

#[tokio::test]
async fn delete_topics_deletes_a_topic_once() {
    let (_broker, mut peer, _) = start().await;
    for version in versions::<DeleteTopicsRequest>() {
        let state = DeleteTopicState::default().with_name(Some(name("t")));
        let request = match version {
            ..6 => DeleteTopicsRequest::default().with_topic_names(vec![name("t")]),
            _ => DeleteTopicsRequest::default().with_topics(vec![state]),
        };
        for code in [0, UnknownTopicOrPartition.code()] {
            let response = peer.call_at(version, &request).await.unwrap();
            assert_eq!(response.responses[0].error_code, code);
        }
        peer.create(creatable("t")).await.unwrap();
    }
    let id = Uuid::from_bytes(peer.describe().await.id.0);
    let request = DeleteTopicsRequest::default()
        .with_topics(vec![DeleteTopicState::default().with_topic_id(id)]);
    for code in [0, UnknownTopicId.code()] {
        assert_eq!(peer.call_at(6, &request).await.unwrap().responses[0].error_code, code);
    }
}

#[tokio::test]
async fn offset_for_leader_epoch_gives_an_epochs_end_or_says_why_not() {
    let (broker, mut peer, _) = start().await;
    peer.produce(batch(&["a", "b"])).await.unwrap();
    let first = peer.describe().await.partitions[0].leader_epoch.0;
    let broker = broker.restart(|_| {}).await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&["c"])).await.unwrap();
    let last = peer.describe().await.partitions[0].leader_epoch.0;

    let cases = [
        ((0, last, first), Ok((first, 2))),
        ((0, -1, last), Ok((last, 3))),
        ((0, last, last + 1), Ok((-1, -1))),
        ((0, first, first), Err(FencedLeaderEpoch)),
        ((0, last + 1, first), Err(UnknownLeaderEpoch)),
        ((1, last, first), Err(UnknownTopicOrPartition)),
    ];
    for version in versions::<OffsetForLeaderEpochRequest>() {
        for ((index, current, asked), expected) in cases {
            let partition = OffsetForLeaderPartition::default()
                .with_partition(index)
                .with_current_leader_epoch(current)
                .with_leader_epoch(asked);
            let topic = OffsetForLeaderTopic::default()
                .with_topic(name("t"))
                .with_partitions(vec![partition]);
            let request = OffsetForLeaderEpochRequest::default().with_topics(vec![topic]);
            let response = peer.call_at(version, &request).await.unwrap();
            let end = &response.topics[0].partitions[0];
            assert_eq!(answer(end.error_code, (end.leader_epoch, end.end_offset)), expected);
        }
    }
}

pub fn brokers(nodes: &[i32]) -> Vec<BrokerId> {
    nodes.iter().copied().map(BrokerId).collect()
}

pub fn reassignment(index: i32, to: Option<&[i32]>) -> AlterPartitionReassignmentsRequest {
    let partition =
        ReassignablePartition::default().with_partition_index(index).with_replicas(to.map(brokers));
    let topic = ReassignableTopic::default().with_name(name("t")).with_partitions(vec![partition]);
    AlterPartitionReassignmentsRequest::default().with_topics(vec![topic])
}

pub async fn reassign(
    peer: &mut Peer,
    version: i16,
    request: AlterPartitionReassignmentsRequest,
) -> Answer<()> {
    let response = peer.call_at(version, &request).await.unwrap();
    answer(response.error_code, ())?;
    answer(response.responses[0].partitions[0].error_code, ())
}

/// Checks the replicas, those being added and those being removed, of each move under way.
async fn expect_moves(peer: &mut Peer, expected: &[[&[i32]; 3]]) {
    let named = ListPartitionReassignmentsTopics::default()
        .with_name(name("t"))
        .with_partition_indexes(vec![0, 1]);
    for version in versions::<ListPartitionReassignmentsRequest>() {
        for topics in [None, Some(vec![named.clone()])] {
            let request = ListPartitionReassignmentsRequest::default().with_topics(topics);
            let response = peer.call_at(version, &request).await.unwrap();
            let moves = response.topics.into_iter().flat_map(|topic| topic.partitions);
            let moves = moves.map(|it| [it.replicas, it.adding_replicas, it.removing_replicas]);
            let expected = expected.iter().map(|lists| lists.map(brokers)).collect();
            assert_eq!(answer(response.error_code, moves.collect::<Vec<_>>()), Ok(expected));
        }
    }
}

#[tokio::test]
async fn reassignments_are_started_listed_and_called_off_or_refused() {
    let mut cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&[1]]).await;
    // A move to a node that is down stays under way.
    cluster.shut_down(3);
    let mut peer = cluster.connect(2).await;
    for version in versions::<AlterPartitionReassignmentsRequest>() {
        for (request, error) in [
            (reassignment(0, None), NoReassignmentInProgress),
            (reassignment(0, Some(&[9])), InvalidReplicaAssignment),
            (reassignment(1, Some(&[3])), UnknownTopicOrPartition),
        ] {
            assert_eq!(reassign(&mut peer, version, request).await, Err(error));
        }
        assert_eq!(reassign(&mut peer, version, reassignment(0, Some(&[3]))).await, Ok(()));
        expect_moves(&mut peer, &[[&[3, 1], &[3], &[1]]]).await;
        assert_eq!(reassign(&mut peer, version, reassignment(0, None)).await, Ok(()));
        expect_moves(&mut peer, &[]).await;
    }
    let larger = reassignment(0, Some(&[1, 2])).with_allow_replication_factor_change(false);
    assert_eq!(reassign(&mut peer, 1, larger).await, Err(InvalidReplicationFactor));
}

#[tokio::test]
async fn elect_leaders_gives_the_preferred_replica_the_lead_or_says_why_not() {
    let cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&NODES]).await;
    let (mut peer, mut order) = (cluster.any().await, NODES);
    for version in versions::<ElectLeadersRequest>() {
        order.rotate_left(1);
        reassign(&mut peer, 0, reassignment(0, Some(&order))).await.unwrap();
        let named = TopicPartitions::default().with_topic(name("t")).with_partitions(vec![0, 1]);
        let again = [ElectionNotNeeded.code(), UnknownTopicOrPartition.code()];
        for (topics, expected) in [(None, &[0][..]), (Some(vec![named]), &again)] {
            let request = ElectLeadersRequest::default().with_topic_partitions(topics);
            let response = peer.call_at(version, &request).await.unwrap();
            let results = &response.replica_election_results[0].partition_result;
            assert_eq!(results.iter().map(|it| it.error_code).collect::<Vec<_>>(), expected);
        }
        cluster.led_by(order[0]).await;
    }
    let unknown = ElectLeadersRequest::default().with_election_type(2);
    assert_eq!(peer.call(&unknown).await.unwrap().error_code, InvalidRequest.code());
}

#[tokio::test]
async fn describe_cluster_agrees_with_metadata_or_says_why_not() {
    let (broker, mut peer, _) = start().await;
    let metadata = peer.call(&MetadataRequest::default()).await.unwrap();
    for version in versions::<DescribeClusterRequest>() {
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(version >= 2);
        let response = peer.call_at(version, &request).await.unwrap();
        assert_eq!((response.error_code, response.controller_id), (0, metadata.controller_id));
        assert_eq!(Some(response.cluster_id), metadata.cluster_id);
        let found: Vec<_> = response.brokers.iter().map(|it| (it.port, it.is_fenced)).collect();
        assert_eq!(found, [(broker.server.address().port().into(), false)]);
        if version >= 1 {
            let response = peer.call_at(version, &request.with_endpoint_type(2)).await.unwrap();
            assert_eq!(response.error_code, MismatchedEndpointType.code());
        }
    }
}

#[tokio::test]
async fn metadata_finds_a_topic_by_id_only_in_the_versions_that_allow_it() {
    let (_broker, mut peer, id) = start().await;
    let by_id = |id| MetadataRequestTopic::default().with_name(None).with_topic_id(id);
    let request = MetadataRequest::default().with_topics(Some(vec![by_id(id), by_id(Uuid::max())]));
    for version in versions::<MetadataRequest>().filter(|version| *version >= 10) {
        let topics = peer.call_at(version, &request).await.unwrap().topics;
        let found: Vec<_> =
            topics.into_iter().map(|it| answer(it.error_code, (it.name, it.topic_id))).collect();
        match version {
            ..12 => assert_eq!(found, [Err(InvalidRequest), Err(InvalidRequest)]),
            _ => assert_eq!(found, [Ok((Some(name("t")), id)), Err(UnknownTopicId)]),
        }
    }
}

#[tokio::test]
async fn delete_topics_keeps_a_topic_that_is_named_twice() {
    let (_broker, mut peer, id) = start().await;
    let by_name = DeleteTopicState::default().with_name(Some(name("t")));
    for again in [by_name.clone(), DeleteTopicState::default().with_topic_id(id)] {
        let request = DeleteTopicsRequest::default().with_topics(vec![by_name.clone(), again]);
        let responses = peer.call_at(6, &request).await.unwrap().responses;
        assert_eq!(
            responses.iter().map(|it| it.error_code).collect::<Vec<_>>(),
            [InvalidRequest.code()]
        );
    }
    assert_eq!(peer.read("t", 0).await, []);
}
