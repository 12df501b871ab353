//! Creating and deleting topics.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopicConfig,
};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{CreateTopicsRequest, MetadataRequest};
use weirlog_log::disk::{Disk, Operation};
use weirlog_server::admin::{self, DeleteTopic};

use crate::support::*;

#[tokio::test]
async fn asking_about_a_topic_creates_it_only_if_the_client_allows() {
    let broker = Broker::start(&[("num.partitions", "3")], &[]).await;
    let mut peer = broker.connect().await;
    for (allowed, expected) in [(false, Err(UnknownTopicOrPartition)), (true, Ok(3))] {
        let request = MetadataRequest::default()
            .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(name("t")))]))
            .with_allow_auto_topic_creation(allowed);
        let topic = peer.call(&request).await.unwrap().topics.remove(0);
        assert_eq!(answer(topic.error_code, topic.partitions.len()), expected);
    }
    assert_eq!(peer.produce(batch(&["a"])).await, Ok(0));
}

#[tokio::test]
async fn a_topic_that_is_refused_or_only_validated_is_not_created() {
    let broker = Broker::start(&[], &[]).await;
    let mut peer = broker.connect().await;
    let setting = CreatableTopicConfig::default().with_name("retention.ms".into());
    let nowhere = vec![CreatableReplicaAssignment::default().with_broker_ids(vec![9.into()])];
    let by_hand = creatable("t").with_assignments(nowhere);
    for (topic, error) in [
        (creatable("../t"), InvalidTopicException),
        (creatable("t").with_num_partitions(0), InvalidPartitions),
        (creatable("t").with_num_partitions(i32::MAX), PolicyViolation),
        (creatable("t").with_replication_factor(2), InvalidReplicationFactor),
        (creatable("t").with_configs(vec![setting.with_value(Some("x".into()))]), InvalidConfig),
        (by_hand.clone(), InvalidRequest),
        (by_hand.with_num_partitions(-1).with_replication_factor(-1), InvalidReplicaAssignment),
    ] {
        assert_eq!(peer.create(topic).await, Err(error));
    }
    let request = CreateTopicsRequest::default()
        .with_topics(vec![creatable("t"), creatable("u"), creatable("u")])
        .with_validate_only(true);
    let response = peer.call(&request).await.unwrap();
    let codes: Vec<_> = response.topics.iter().map(|topic| topic.error_code).collect();
    assert_eq!(codes, [0, InvalidRequest.code()]);
    assert_eq!(peer.call(&MetadataRequest::default().with_topics(None)).await.unwrap().topics, []);
}

#[tokio::test]
async fn a_topic_that_is_created_again_has_no_records_ids_or_producers() {
    let broker = Broker::start(&[EAGER_CHECKPOINTS], &[piped()]).await;
    let mut peer = broker.connect().await;
    peer.produce(stamped(3, 0, &["a", "b"])).await.unwrap();
    peer.delete("t").await.unwrap();
    assert_eq!(peer.produce(batch(&["a"])).await, Err(UnknownTopicOrPartition));
    eventually("its files go", async || broker.disk.list(&broker.logs()).unwrap() == ["dead-0"])
        .await;

    peer.apply(piped()).await.unwrap();
    assert_eq!(peer.produce(stamped(0, 0, &["b"])).await, Ok(0));
    let broker = broker.restart(|_| {}).await;
    assert_eq!(broker.connect().await.values("t", 0).await, ["b"]);
}

#[tokio::test]
async fn a_dead_letter_topic_outlives_the_pipeline_that_names_it() {
    let broker = Broker::start(&[], &[piped()]).await;
    let mut peer = broker.connect().await;
    assert_eq!(peer.delete("dead").await, Err(PolicyViolation));
    peer.apply(plain()).await.unwrap();
    assert_eq!(peer.delete("dead").await, Ok(()));
}

#[tokio::test]
async fn a_topic_with_undelivered_records_is_deleted_only_by_force() {
    let broker = Broker::start(&[], &[piped()]).await;
    let mut peer = broker.connect().await;
    broker.fail(Operation::Write, "dead-0/");
    peer.produce(batch(&["bad"])).await.unwrap();
    peer.apply(plain()).await.unwrap();
    assert_eq!(peer.delete("t").await, Err(PolicyViolation));
    assert_eq!(peer.delete("dead").await, Err(PolicyViolation));

    admin::call(&mut peer, &DeleteTopic { topic: "dead".into(), force: true }).await.unwrap();
    assert_eq!(peer.status().await.undelivered_parcels, 0);
    assert_eq!(peer.delete("t").await, Ok(()));
}
