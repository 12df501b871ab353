//! The Kafka APIs that Weirlog serves. One entry declares an API's versions, its place in [`Body`]
//! and its layout, so that none can be advertised or decoded without its lengths being checked.

use bytes::Bytes;
use kafka_protocol::messages;
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request};

use crate::layout::{
    BOOL, BYTES, F64, Field, I8, I16, I32, I64, STRING, UUID, array, group, nullable_group,
};
use crate::reason;

/// Keys from this one up are Weirlog's own, and are not advertised. They have version 1 of the
/// request header, an opaque payload, and version 0 of the response header.
pub const PRIVATE_KEY_BASE: i16 = 32000;

/// An API, as ApiVersions advertises it.
#[derive(Debug)]
pub struct Api {
    /// Its key.
    pub key: i16,
    /// Its name in Kafka's protocol guide.
    pub name: &'static str,
    /// The oldest version that is advertised.
    pub min_version: i16,
    /// The newest version that is advertised.
    pub max_version: i16,
    /// The oldest version that is really served.
    pub(crate) min_served_version: i16,
    pub(crate) layout: &'static [Field],
    pub(crate) header_version: fn(i16) -> i16,
    pub(crate) decode: fn(&mut Bytes, i16) -> Result<Body, String>,
}

macro_rules! apis {
    ($(
        $name:ident($request:ident) $min:literal..=$max:literal
        $(advertised from $advertised:literal)? [$($field:expr),* $(,)?]
    )*) => {
        /// Every API that is advertised, with the stable versions that Kafka 4.1 has of it.
        pub static APIS: &[Api] = &[$(Api {
            key: messages::$request::KEY,
            name: stringify!($name),
            min_version: [$($advertised,)? $min][0],
            max_version: $max,
            min_served_version: $min,
            layout: &[$($field),*],
            header_version: messages::$request::header_version,
            decode: |bytes, version| {
                messages::$request::decode(bytes, version).map(Body::$name).map_err(reason)
            },
        }),*];

        /// What a request asks for.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Body {
            $(
                #[doc = concat!("Kafka's ", stringify!($name), ".")]
                $name(messages::$request),
            )*
            /// ApiVersions at an unknown version. It is answered at version 0, with
            /// UNSUPPORTED_VERSION and the versions that the client may try next.
            ApiVersionsTooNew,
            /// One of Weirlog's own requests.
            Private {
                /// At least [`PRIVATE_KEY_BASE`].
                key: i16,
                /// All that follows the header.
                payload: Bytes,
            },
        }

        #[cfg(test)]
        impl Body {
            /// Runs `kafka-protocol`'s encoder, against which the layouts are tested.
            pub(crate) fn encode(&self, out: &mut Vec<u8>, version: i16) {
                use kafka_protocol::protocol::Encodable;
                match self {
                    $(Body::$name(request) => request.encode(out, version).unwrap(),)*
                    other => panic!("{other:?} has no layout"),
                }
            }
        }
    };
}

// The fields are in the order of Kafka's message definitions, and the tests check every version of
// every entry against the codec.
apis! {
    // Kafka 4 refuses versions 0 to 2 and still advertises them, since older releases of librdkafka
    // otherwise turn compression off.
    Produce(ProduceRequest) 3..=13 advertised from 0 [
        STRING, I16, I32,
        array(&group(&[STRING.until(12), UUID.since(13), array(&group(&[I32, BYTES]))])),
    ]
    Fetch(FetchRequest) 4..=18 [
        I32.until(14), I32, I32, I32, I8, I32.since(7), I32.since(7),
        array(&group(&[
            STRING.until(12), UUID.since(13),
            array(&group(&[
                I32, I32.since(9), I64, I32.since(12), I64.since(5), I32,
                UUID.tagged(0).since(17), I64.tagged(1).since(18),
            ])),
        ])),
        array(&group(&[STRING.until(12), UUID.since(13), array(&I32)])).since(7),
        STRING.since(11),
        STRING.tagged(0), group(&[I32, I64]).tagged(1).since(15),
    ]
    ListOffsets(ListOffsetsRequest) 1..=10 [
        I32, I8.since(2),
        array(&group(&[STRING, array(&group(&[I32, I32.since(4), I64]))])),
        I32.since(10),
    ]
    Metadata(MetadataRequest) 0..=13 [
        array(&group(&[UUID.since(10), STRING])),
        BOOL.since(4), BOOL.since(8).until(10), BOOL.since(8),
    ]
    FindCoordinator(FindCoordinatorRequest) 0..=6 [
        STRING.until(3), I8.since(1), array(&STRING).since(4),
    ]
    ApiVersions(ApiVersionsRequest) 0..=4 [STRING.since(3), STRING.since(3)]
    CreateTopics(CreateTopicsRequest) 2..=7 [
        array(&group(&[
            STRING, I32, I16,
            array(&group(&[I32, array(&I32)])),
            array(&group(&[STRING, STRING])),
        ])),
        I32, BOOL,
    ]
    DeleteTopics(DeleteTopicsRequest) 1..=6 [
        array(&group(&[STRING, UUID])).since(6), array(&STRING).until(5), I32,
    ]
    InitProducerId(InitProducerIdRequest) 0..=5 [STRING, I32, I64.since(3), I16.since(3)]
    // The later versions are for Kafka's brokers to ask one another.
    AddPartitionsToTxn(AddPartitionsToTxnRequest) 0..=3 [
        STRING, I64, I16, array(&group(&[STRING, array(&I32)])),
    ]
    AddOffsetsToTxn(AddOffsetsToTxnRequest) 0..=4 [STRING, I64, I16, STRING]
    EndTxn(EndTxnRequest) 0..=5 [STRING, I64, I16, BOOL]
    TxnOffsetCommit(TxnOffsetCommitRequest) 0..=5 [
        STRING, STRING, I64, I16, I32.since(3), STRING.since(3), STRING.since(3),
        array(&group(&[STRING, array(&group(&[I32, I64, I32.since(2), STRING]))])),
    ]
    WriteTxnMarkers(WriteTxnMarkersRequest) 1..=1 [
        array(&group(&[I64, I16, BOOL, array(&group(&[STRING, array(&I32)])), I32])),
    ]
    DescribeProducers(DescribeProducersRequest) 0..=0 [array(&group(&[STRING, array(&I32)]))]
    DescribeTransactions(DescribeTransactionsRequest) 0..=0 [array(&STRING)]
    ListTransactions(ListTransactionsRequest) 0..=2 [
        array(&STRING), array(&I64), I64.since(1), STRING.since(2),
    ]
    OffsetForLeaderEpoch(OffsetForLeaderEpochRequest) 2..=4 [
        I32.since(3), array(&group(&[STRING, array(&group(&[I32, I32, I32]))])),
    ]
    ElectLeaders(ElectLeadersRequest) 0..=2 [
        I8.since(1), array(&group(&[STRING, array(&I32)])), I32,
    ]
    AlterPartitionReassignments(AlterPartitionReassignmentsRequest) 0..=1 [
        I32, BOOL.since(1), array(&group(&[STRING, array(&group(&[I32, array(&I32)]))])),
    ]
    ListPartitionReassignments(ListPartitionReassignmentsRequest) 0..=0 [
        I32, array(&group(&[STRING, array(&I32)])),
    ]
    DescribeCluster(DescribeClusterRequest) 0..=2 [BOOL, I8.since(1), BOOL.since(2)]
    JoinGroup(JoinGroupRequest) 0..=9 [
        STRING, I32, I32.since(1), STRING, STRING.since(5), STRING,
        array(&group(&[STRING, BYTES])), STRING.since(8),
    ]
    SyncGroup(SyncGroupRequest) 0..=5 [
        STRING, I32, STRING, STRING.since(3), STRING.since(5), STRING.since(5),
        array(&group(&[STRING, BYTES])),
    ]
    Heartbeat(HeartbeatRequest) 0..=4 [STRING, I32, STRING, STRING.since(3)]
    LeaveGroup(LeaveGroupRequest) 0..=5 [
        STRING, STRING.until(2), array(&group(&[STRING, STRING, STRING.since(5)])).since(3),
    ]
    OffsetCommit(OffsetCommitRequest) 2..=9 [
        STRING, I32, STRING, STRING.since(7), I64.until(4),
        array(&group(&[STRING, array(&group(&[I32, I64, I32.since(6), STRING]))])),
    ]
    OffsetFetch(OffsetFetchRequest) 1..=9 [
        STRING.until(7), array(&group(&[STRING, array(&I32)])).until(7),
        array(&group(&[
            STRING, STRING.since(9), I32.since(9), array(&group(&[STRING, array(&I32)])),
        ])).since(8),
        BOOL.since(7),
    ]
    OffsetDelete(OffsetDeleteRequest) 0..=0 [STRING, array(&group(&[STRING, array(&group(&[I32]))]))]
    ListGroups(ListGroupsRequest) 0..=5 [array(&STRING).since(4), array(&STRING).since(5)]
    DescribeGroups(DescribeGroupsRequest) 0..=6 [array(&STRING), BOOL.since(3)]
    DeleteGroups(DeleteGroupsRequest) 0..=2 [array(&STRING)]
    DeleteRecords(DeleteRecordsRequest) 0..=2 [
        array(&group(&[STRING, array(&group(&[I32, I64]))])), I32,
    ]
    CreatePartitions(CreatePartitionsRequest) 0..=3 [
        array(&group(&[STRING, I32, array(&group(&[array(&I32)]))])), I32, BOOL,
    ]
    DescribeConfigs(DescribeConfigsRequest) 1..=4 [
        array(&group(&[I8, STRING, array(&STRING)])), BOOL, BOOL.since(3),
    ]
    AlterConfigs(AlterConfigsRequest) 0..=2 [
        array(&group(&[I8, STRING, array(&group(&[STRING, STRING]))])), BOOL,
    ]
    IncrementalAlterConfigs(IncrementalAlterConfigsRequest) 0..=1 [
        array(&group(&[I8, STRING, array(&group(&[STRING, I8, STRING]))])), BOOL,
    ]
    DescribeLogDirs(DescribeLogDirsRequest) 1..=4 [array(&group(&[STRING, array(&I32)]))]
    AlterReplicaLogDirs(AlterReplicaLogDirsRequest) 1..=2 [
        array(&group(&[STRING, array(&group(&[STRING, array(&I32)]))])),
    ]
    ListConfigResources(ListConfigResourcesRequest) 0..=1 [array(&I8).since(1)]
    DescribeTopicPartitions(DescribeTopicPartitionsRequest) 0..=0 [
        array(&group(&[STRING])), I32, nullable_group(&[STRING, I32]),
    ]
    SaslHandshake(SaslHandshakeRequest) 0..=1 [STRING]
    SaslAuthenticate(SaslAuthenticateRequest) 0..=2 [BYTES]
    DescribeAcls(DescribeAclsRequest) 1..=3 [I8, STRING, I8, STRING, STRING, I8, I8]
    CreateAcls(CreateAclsRequest) 1..=3 [array(&group(&[I8, STRING, I8, STRING, STRING, I8, I8]))]
    DeleteAcls(DeleteAclsRequest) 1..=3 [array(&group(&[I8, STRING, I8, STRING, STRING, I8, I8]))]
    DescribeUserScramCredentials(DescribeUserScramCredentialsRequest) 0..=0 [array(&group(&[STRING]))]
    AlterUserScramCredentials(AlterUserScramCredentialsRequest) 0..=0 [
        array(&group(&[STRING, I8])), array(&group(&[STRING, I8, I32, BYTES, BYTES])),
    ]
    DescribeClientQuotas(DescribeClientQuotasRequest) 0..=1 [array(&group(&[STRING, I8, STRING])), BOOL]
    AlterClientQuotas(AlterClientQuotasRequest) 0..=1 [
        array(&group(&[array(&group(&[STRING, STRING])), array(&group(&[STRING, F64, BOOL]))])), BOOL,
    ]
}
