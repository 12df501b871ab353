//! The rights that each of Kafka's APIs needs.

use kafka_protocol::ResponseError::*;
use kafka_protocol::protocol::Request;
use weirlog_cluster::access::Operation::*;
use weirlog_wire::APIS;

use super::table::{Outcome, Row, check, transactional_id};
use super::*;

/// Whether an answer, as it is printed, has an error for want of a right anywhere in it.
fn is_denial(answer: &str) -> bool {
    // A topic's creator need not be one who may see its settings.
    let answer = answer.replace("topic_config_error_code", "");
    [
        TopicAuthorizationFailed,
        GroupAuthorizationFailed,
        ClusterAuthorizationFailed,
        TransactionalIdAuthorizationFailed,
    ]
    .iter()
    .any(|error| answer.replace(',', " ").contains(&format!("error_code: {} ", error.code())))
}

/// A request that is denied unless its answer holds `shown`. Its version has names for topics.
fn showing<R>(rights: &[Right], request: R, shown: &'static str) -> Row
where
    R: Request<Response: std::fmt::Debug> + Clone + 'static,
{
    let api = APIS.iter().find(|api| api.key == R::KEY).unwrap();
    Row {
        name: api.name,
        rights: Some(rights.into()),
        attempt: Box::new(move |broker, who| {
            let request = request.clone();
            Box::pin(async move {
                let mut peer = who.connect(broker).await;
                let answer = peer.call_at(api.max_version.min(BY_NAME), &request).await;
                match answer.map(|answer| format!("{answer:?}")) {
                    Ok(answer) if is_denial(&answer) || !answer.contains(shown) => Outcome::Denied,
                    Ok(_) => Outcome::Served,
                    Err(error) => {
                        assert!(error.to_string().contains("closed the connection"), "{error}");
                        Outcome::Unheard
                    }
                }
            })
        }),
    }
}

fn row<R: Request<Response: std::fmt::Debug> + Clone + 'static>(
    rights: &[Right],
    request: R,
) -> Row {
    showing(rights, request, "")
}

#[rustfmt::skip]
fn records() -> Vec<Row> {
    let transactional = weirlog_records::Batch::parse(&stamped(0, 0, &["0"])).unwrap().into_transactional().to_vec().into();
    let transactional = produce_request(-1, transactional).with_transactional_id(Some(transactional_id()));
    vec![
        row(&[(Write, TOPIC)], produce_request(-1, batch(&["0 more"]))),
        row(&[(Write, TOPIC), (Write, TRANSACTOR)], transactional),
        row(&[(Read, TOPIC)], fetch_request("t", 0, 0)),
        row(&[(Describe, TOPIC)], offsets_request(-1)),
        row(&[(Describe, TOPIC)], message!(OffsetForLeaderEpochRequest { topics: [{ topic: "t", partitions: [{ partition: (0) }] }] })),
        row(&[(Delete, TOPIC)], message!(DeleteRecordsRequest { topics: [{ name: "t", partitions: [{ offset: (1) }] }] })),
    ]
}

#[rustfmt::skip]
fn groups() -> Vec<Row> {
    vec![
        row(&[(Describe, GROUP)], message!(FindCoordinatorRequest { coordinator_keys: ["g"] })),
        row(&[(Read, GROUP), (Read, TOPIC)], message!(OffsetCommitRequest { group_id: "g", topics: [{ name: "t", partitions: [{ committed_offset: (0) }] }] })),
        showing(&[(Describe, GROUP), (Describe, TOPIC)], message!(OffsetFetchRequest { groups: [{ group_id: "g", topics: (None) }] }), "\"t\""),
        showing(&[(Describe, GROUP)], message!(ListGroupsRequest {}), "\"g\""),
        showing(&[(Describe, CLUSTER)], message!(ListGroupsRequest {}), "\"g\""),
        row(&[(Describe, GROUP)], message!(DescribeGroupsRequest { groups: ["g"] })),
        row(&[(Read, GROUP)], message!(JoinGroupRequest { group_id: "g", session_timeout_ms: (10_000), protocol_type: "consumer", protocols: [{ name: "range" }] })),
        row(&[(Read, GROUP)], message!(SyncGroupRequest { group_id: "g", protocol_type: "consumer", protocol_name: "range" })),
        row(&[(Read, GROUP)], message!(HeartbeatRequest { group_id: "g" })),
        row(&[(Read, GROUP)], message!(LeaveGroupRequest { group_id: "g", members: [{ member_id: "m" }] })),
        row(&[(Delete, GROUP), (Read, TOPIC)], message!(OffsetDeleteRequest { group_id: "g", topics: [{ name: "t", partitions: [{ partition_index: (0) }] }] })),
        row(&[(Delete, GROUP)], message!(DeleteGroupsRequest { groups_names: ["g"] })),
    ]
}

#[rustfmt::skip]
fn transactions() -> Vec<Row> {
    vec![
        row(&[(Describe, TRANSACTOR)], message!(FindCoordinatorRequest { key_type: (1), coordinator_keys: ["x"] })),
        row(&[(Write, TOPIC)], message!(InitProducerIdRequest { transactional_id: (None) })),
        row(&[(IdempotentWrite, CLUSTER)], message!(InitProducerIdRequest { transactional_id: (None) })),
        row(&[(Write, TRANSACTOR)], message!(InitProducerIdRequest { transactional_id: (Some(transactional_id())), transaction_timeout_ms: (60_000) })),
        row(&[(Write, TRANSACTOR), (Write, TOPIC)], message!(AddPartitionsToTxnRequest { v3_and_below_transactional_id: "x", v3_and_below_topics: [{ name: "t", partitions: [(0)] }] })),
        row(&[(Write, TRANSACTOR), (Read, GROUP)], message!(AddOffsetsToTxnRequest { transactional_id: "x", group_id: "g" })),
        row(&[(Write, TRANSACTOR), (Read, GROUP), (Read, TOPIC)], message!(TxnOffsetCommitRequest { transactional_id: "x", group_id: "g", topics: [{ name: "t", partitions: [{ committed_offset: (0) }] }] })),
        row(&[(Write, TRANSACTOR)], message!(EndTxnRequest { transactional_id: "x" })),
        row(&[(Alter, CLUSTER)], message!(WriteTxnMarkersRequest { markers: [{ topics: [{ name: "t", partition_indexes: [(0)] }] }] })),
        row(&[(Read, TOPIC)], message!(DescribeProducersRequest { topics: [{ name: "t", partition_indexes: [(0)] }] })),
        row(&[(Describe, TRANSACTOR)], message!(DescribeTransactionsRequest { transactional_ids: ["x"] })),
        showing(&[(Describe, TRANSACTOR)], message!(ListTransactionsRequest {}), "\"x\""),
    ]
}

#[rustfmt::skip]
fn topics() -> Vec<Row> {
    let named = |topic| {
        let mut request = message!(MetadataRequest { topics: (Some(vec![Default::default()])) });
        request.topics.as_mut().unwrap()[0].name = Some(name(topic));
        request
    };
    let create = |topic| message!(CreateTopicsRequest { topics: (vec![creatable(topic)]) });
    let spare = topic("spare");
    vec![
        row(&[(Describe, TOPIC)], named("t")),
        row(&[(Describe, topic("auto")), (Create, topic("auto"))], named("auto")),
        showing(&[(Describe, TOPIC)], message!(MetadataRequest { topics: (None) }), "\"t\""),
        row(&[(Describe, TOPIC)], message!(DescribeTopicPartitionsRequest { topics: [{ name: "t" }] })),
        showing(&[(Describe, TOPIC)], message!(DescribeTopicPartitionsRequest {}), "\"t\""),
        row(&[(Create, topic("new"))], create("new")),
        row(&[(Create, CLUSTER)], create("newer")),
        row(&[(Alter, spare)], message!(CreatePartitionsRequest { topics: [{ name: "spare", count: (2), assignments: (None) }] })),
        row(&[(DescribeConfigs, TOPIC)], describe_request(&[T])),
        row(&[(DescribeConfigs, CLUSTER)], describe_request(&[NODE_1])),
        row(&[(AlterConfigs, TOPIC)], alter_request(T, &[("retention.ms", SET, Some("-1"))])),
        row(&[(AlterConfigs, CLUSTER)], alter_request(EVERY_NODE, &[("log.retention.ms", SET, Some("-1"))])),
        row(&[(AlterConfigs, spare)], message!(AlterConfigsRequest { resources: [{ resource_type: (2), resource_name: "spare", configs: [{ name: "retention.ms", value: "-1" }] }] })),
        row(&[(DescribeConfigs, CLUSTER)], message!(ListConfigResourcesRequest {})),
        row(&[(Delete, spare)], message!(DeleteTopicsRequest { topics: [{ name: (Some(name("spare"))) }] })),
    ]
}

#[rustfmt::skip]
fn cluster() -> Vec<Row> {
    vec![
        row(&[], message!(DescribeClusterRequest {})),
        row(&[(Alter, CLUSTER)], message!(ElectLeadersRequest { topic_partitions: (None) })),
        row(&[(Alter, CLUSTER)], crate::versions::reassignment(0, Some(&[1]))),
        row(&[(Describe, CLUSTER)], message!(ListPartitionReassignmentsRequest { topics: (None) })),
        row(&[(Describe, CLUSTER)], message!(DescribeLogDirsRequest { topics: (None) })),
        row(&[(Alter, CLUSTER)], message!(AlterReplicaLogDirsRequest { dirs: [{ path: "/", topics: [{ name: "t", partitions: [(0)] }] }] })),
    ]
}

#[rustfmt::skip]
fn access() -> Vec<Row> {
    vec![
        row(&[], message!(ApiVersionsRequest { client_software_name: "a", client_software_version: "1" })).before_login(),
        row(&[], message!(SaslHandshakeRequest { mechanism: "PLAIN" })).before_login(),
        row(&[], message!(SaslAuthenticateRequest {})),
        row(&[(Describe, CLUSTER)], message!(DescribeAclsRequest { resource_type_filter: (ANY), pattern_type_filter: (ANY), operation: (ANY), permission_type: (ANY) })),
        row(&[(Alter, CLUSTER)], message!(CreateAclsRequest { creations: (vec![allowance("ann", (All, CLUSTER))]) })),
        row(&[(Alter, CLUSTER)], message!(DeleteAclsRequest { filters: [{ resource_type_filter: (ANY), pattern_type_filter: (ANY), operation: (ANY), permission_type: (ANY) }] })),
        row(&[(Describe, CLUSTER)], message!(DescribeUserScramCredentialsRequest { users: (None) })),
        row(&[(Alter, CLUSTER)], message!(AlterUserScramCredentialsRequest { deletions: [{ name: "root", mechanism: (2) }] })),
        row(&[(DescribeConfigs, CLUSTER)], message!(DescribeClientQuotasRequest {})),
        row(&[(AlterConfigs, CLUSTER)], message!(AlterClientQuotasRequest { entries: [{ entity: [{ entity_type: "user", entity_name: "bob" }], ops: [{ key: "producer_byte_rate", value: (1.0) }] }] })),
    ]
}

#[tokio::test]
async fn every_kafka_api_needs_a_login_and_its_rights() {
    let rows = [records, groups, transactions, topics, cluster, access].map(|some| some());
    let served = async |_: &Broker| APIS.iter().map(|api| api.name.to_owned()).collect();
    check(rows.into_iter().flatten().collect(), served).await;
}

#[tokio::test]
async fn a_user_without_rights_cannot_tell_which_topics_exist() {
    let (broker, mut root) = guarded(&[], &[plain()]).await;
    let mut ann = broker.log_in("ann").await;
    for topic in ["t", "absent"] {
        let data = ann.fetch(&fetch_request(topic, 0, 0)).await;
        assert_eq!((data.error_code, data.high_watermark), (TopicAuthorizationFailed.code(), -1));
    }
    let mut by_id = message!(MetadataRequest { topics: (Some(vec![Default::default()])) });
    let asked = &mut by_id.topics.as_mut().unwrap()[0];
    (asked.name, asked.topic_id) = (None, uuid::Uuid::from_bytes(root.describe().await.id.0));
    let found = ann.call(&by_id).await.unwrap().topics.remove(0);
    assert_eq!((found.error_code, found.name), (TopicAuthorizationFailed.code(), None));
}

#[tokio::test]
async fn a_fetch_session_gives_nothing_once_the_right_has_gone() {
    let (broker, mut root) = guarded(&[], &[plain()]).await;
    root.grant("ann", &[(Read, TOPIC)]).await;
    let mut ann = broker.log_in("ann").await;
    let full = fetch_request("t", 0, 0).with_session_epoch(0);
    let session_id = ann.call_at(BY_NAME, &full).await.unwrap().session_id;
    root.grant("ann", &[]).await;
    root.produce(batch(&["later"])).await.unwrap();
    let data =
        ann.fetch(&message!(FetchRequest { session_id: (session_id), session_epoch: (1) })).await;
    assert_eq!(data.error_code, TopicAuthorizationFailed.code());
    assert_eq!(data.records.unwrap_or_default(), "");
}

#[tokio::test]
async fn on_a_port_with_no_login_a_client_has_the_rights_of_anonymous() {
    let (broker, mut root) = guarded(&[], &[plain()]).await;
    let mut anonymous = Peer::connect(broker.open_address()).await;
    assert_eq!(anonymous.produce(batch(&["a"])).await, Err(TopicAuthorizationFailed));
    root.grant("ANONYMOUS", &[(Write, TOPIC)]).await;
    assert_eq!(anonymous.produce(batch(&["a"])).await, Ok(0));
}
