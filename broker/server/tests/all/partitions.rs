//! Adding partitions, and describing them and their folders.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    AlterReplicaLogDirsRequest, CreatePartitionsRequest, DescribeLogDirsRequest,
    DescribeTopicPartitionsRequest, MetadataRequest,
};
use weirlog_cluster::groups::OFFSETS_TOPIC;
use weirlog_records::NodeId;

use crate::support::*;
use crate::versions::{brokers, versions};

fn growth(topic: &str, count: i32, replicas: Option<&[&[i32]]>) -> CreatePartitionsRequest {
    let assignment =
        |nodes: &&[i32]| CreatePartitionsAssignment::default().with_broker_ids(brokers(nodes));
    let topic = CreatePartitionsTopic::default()
        .with_name(name(topic))
        .with_count(count)
        .with_assignments(replicas.map(|all| all.iter().map(assignment).collect()));
    CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(20_000)
}

async fn grow(peer: &mut Peer, version: i16, request: CreatePartitionsRequest) -> Answer<()> {
    let results = peer.call_at(version, &request).await.unwrap().results;
    assert_eq!(results.len(), 1);
    answer(results[0].error_code, ())
}

fn page(
    topics: &[&str],
    limit: i32,
    cursor: Option<(&str, i32)>,
) -> DescribeTopicPartitionsRequest {
    let at =
        |(topic, index)| Cursor::default().with_topic_name(name(topic)).with_partition_index(index);
    DescribeTopicPartitionsRequest::default()
        .with_topics(
            topics.iter().map(|topic| TopicRequest::default().with_name(name(topic))).collect(),
        )
        .with_response_partition_limit(limit)
        .with_cursor(cursor.map(at))
}

#[tokio::test]
async fn create_partitions_adds_them_or_says_why_not() {
    let broker = Broker::start(&[], &[]).await;
    let mut peer = broker.connect().await;
    peer.create(creatable("t")).await.unwrap();
    for (count, version) in (2..).zip(versions::<CreatePartitionsRequest>()) {
        let mut twice = growth("t", count, None);
        twice.topics.push(twice.topics[0].clone());
        for (request, expected) in [
            (growth("u", count, None), Err(UnknownTopicOrPartition)),
            (growth("t", count - 1, None), Err(InvalidPartitions)),
            (growth("t", -1, None), Err(InvalidPartitions)),
            (growth("t", i32::MAX, None), Err(InvalidPartitions)),
            (growth("t", count, Some(&[])), Err(InvalidReplicaAssignment)),
            (growth("t", count, Some(&[&[9]])), Err(InvalidReplicaAssignment)),
            (growth("t", count, Some(&[&[1, 1]])), Err(InvalidReplicaAssignment)),
            (twice, Err(InvalidRequest)),
            (growth("t", count, None).with_validate_only(true), Ok(())),
            (growth("t", count, None), Ok(())),
        ] {
            assert_eq!(grow(&mut peer, version, request).await, expected);
        }
        assert_eq!(peer.read("t", count - 1).await, []);
    }
}

#[tokio::test]
async fn a_pipeline_places_records_in_a_partition_that_was_added_on_other_nodes() {
    let cluster = Cluster::start(&[]).await;
    cluster.apply(piped()).await;
    grow(&mut cluster.connect(2).await, 3, growth("t", 3, Some(&[&[3, 2, 1]]))).await.unwrap();
    let leader = cluster.in_sync("t", 0).await.leader.unwrap();
    cluster.connect(leader.0).await.insist(stamped(0, 0, &["2a", "2a"])).await;
    cluster.expect("t", 2, &["2a"]).await;
    assert_eq!(cluster.in_sync("t", 2).await.replicas, [3, 2, 1].map(NodeId));
}

#[tokio::test]
async fn partitions_are_described_a_page_at_a_time() {
    let broker = Broker::start(&[("max.request.partition.size.limit", "4")], &[]).await;
    let mut peer = broker.connect().await;
    for topic in ["u", "t"] {
        peer.create(creatable(topic).with_num_partitions(3)).await.unwrap();
    }
    for (request, expected) in [
        (page(&[], 100, None), "t[0, 1, 2] u[0] then u 1"),
        (page(&[], 100, Some(("u", 1))), "u[1, 2]"),
        (page(&["u", "t", "t"], 3, None), "t[0, 1, 2] then u 0"),
        (page(&["t"], 0, None), "t[0] then t 1"),
        (page(&["t"], 9, Some(("t", i32::MAX))), "t[]"),
        (page(&["v", "a/b"], 9, None), "a/b:17 v:3"),
        (page(&["t"], 9, Some(("u", 0))), "t:42"),
        (page(&["t"], 9, Some(("t", -1))), "t:42"),
    ] {
        let response = peer.call(&request).await.unwrap();
        let topics = response.topics.iter().map(|topic| {
            let indexes: Vec<_> = topic.partitions.iter().map(|it| it.partition_index).collect();
            match (topic.name.as_ref().unwrap().as_str(), topic.error_code) {
                (name, 0) => format!("{name}{indexes:?}"),
                (name, code) => format!("{name}:{code}"),
            }
        });
        let next = response
            .next_cursor
            .iter()
            .map(|at| format!("then {} {}", at.topic_name.as_str(), at.partition_index));
        assert_eq!(topics.chain(next).collect::<Vec<_>>().join(" "), expected);
    }
    let described = peer.call(&page(&["t"], 1, None)).await.unwrap().topics.remove(0);
    assert_eq!(described.topic_id.into_bytes(), peer.describe().await.id.0);
}

#[tokio::test]
async fn a_replica_is_described_as_eligible_until_the_minimum_is_lowered_past_it() {
    let mut cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&[1, 2]]).await;
    let mut peer = cluster.led_by(1).await;
    peer.set(T, "min.insync.replicas", "2").await;
    cluster.shut_down(2);
    cluster.until(("t", 0), "node 2 has left", |it| it.isr.len() == 1).await;
    for eligible in [&[2][..], &[]] {
        let found =
            peer.call(&page(&["t"], 1, None)).await.unwrap().topics.remove(0).partitions.remove(0);
        assert_eq!((found.isr_nodes, found.offline_replicas), (brokers(&[1]), brokers(&[2])));
        assert_eq!(found.eligible_leader_replicas, Some(brokers(eligible)));
        peer.set(T, "min.insync.replicas", "1").await;
    }
}

#[tokio::test]
async fn the_offsets_topic_is_created_compacted_and_is_internal() {
    let broker = Broker::start(&[("offsets.topic.num.partitions", "2")], &[]).await;
    let mut peer = broker.connect().await;
    let wanted = MetadataRequestTopic::default().with_name(Some(name(OFFSETS_TOPIC)));
    let request = MetadataRequest::default().with_topics(Some(vec![wanted]));
    let topic = peer.call(&request).await.unwrap().topics.remove(0);
    assert_eq!((topic.is_internal, topic.partitions.len()), (true, 2));
    assert!(peer.call(&page(&[], 1, None)).await.unwrap().topics[0].is_internal);
    assert_eq!(peer.setting((2, OFFSETS_TOPIC), "cleanup.policy").await, "compact from 1");
    assert_eq!(grow(&mut peer, 3, growth(OFFSETS_TOPIC, 3, None)).await, Err(PolicyViolation));
    assert_eq!(peer.delete(OFFSETS_TOPIC).await, Err(PolicyViolation));
}

#[tokio::test]
async fn a_node_describes_its_one_folder_and_keeps_replicas_there() {
    let broker = Broker::on_real_disk(&[piped()]).await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&["a"])).await.unwrap();
    let (here, size) = (broker.logs().display().to_string(), batch(&["a"]).len() as i64);
    let named = DescribableLogDirTopic::default().with_topic(name("t")).with_partitions(vec![0, 9]);
    for version in versions::<DescribeLogDirsRequest>() {
        for (topics, expected) in [
            (None, &[("dead", 0, 0), ("t", 0, size), ("t", 1, 0)][..]),
            (Some(vec![named.clone()]), &[("t", 0, size)]),
            (Some(Vec::new()), &[]),
        ] {
            let request = DescribeLogDirsRequest::default().with_topics(topics);
            let dir = peer.call_at(version, &request).await.unwrap().results.remove(0);
            let found = dir.topics.iter().flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|it| (topic.name.as_str(), it.partition_index, it.partition_size))
            });
            assert_eq!((dir.log_dir.as_str(), &found.collect::<Vec<_>>()[..]), (&*here, expected));
            assert!(version < 4 || (1..=dir.total_bytes).contains(&dir.usable_bytes));
        }
    }
    for version in versions::<AlterReplicaLogDirsRequest>() {
        for (path, expected) in
            [(&*here, [0, UnknownTopicOrPartition.code()]), ("/other", [LogDirNotFound.code(); 2])]
        {
            let topic =
                AlterReplicaLogDirTopic::default().with_name(name("t")).with_partitions(vec![0, 9]);
            let dir = AlterReplicaLogDir::default()
                .with_path(path.to_owned().into())
                .with_topics(vec![topic]);
            let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![dir]);
            let results =
                peer.call_at(version, &request).await.unwrap().results.remove(0).partitions;
            assert_eq!(results.iter().map(|it| it.error_code).collect::<Vec<_>>(), expected);
        }
    }
}
