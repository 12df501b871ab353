//! Every API, at every version that is advertised, both when it succeeds and when it fails.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiVersionsRequest, CreateTopicsRequest, DeleteTopicsRequest, FetchRequest,
    FindCoordinatorRequest, InitProducerIdRequest, ListOffsetsRequest, MetadataRequest,
    ProduceRequest,
};
use kafka_protocol::protocol::Request;
use uuid::Uuid;
use weirlog_wire::APIS;

use crate::support::*;

fn versions<R: Request>() -> RangeInclusive<i16> {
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
    assert_eq!(response.error_code, InvalidRequest.code());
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
async fn find_coordinator_finds_none() {
    let (_broker, mut peer, _) = start().await;
    for version in versions::<FindCoordinatorRequest>() {
        let request = match version {
            ..4 => FindCoordinatorRequest::default().with_key("group".into()),
            _ => FindCoordinatorRequest::default().with_coordinator_keys(vec!["group".into()]),
        };
        let response = peer.call_at(version, &request).await.unwrap();
        let code = response.coordinators.first().map_or(response.error_code, |it| it.error_code);
        assert_eq!(code, CoordinatorNotAvailable.code());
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
