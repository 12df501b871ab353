"""Where Weirlog means to answer otherwise. docs/compatibility.md gives each title's reason.

A pattern has the form of a mismatch, `API, label: path: Kafka's -> Weirlog's`. In it `*` stands for
any text, and `{a|b}` for either.
"""

import re

ONLY_KAFKA_TAKES = "{bytes after the batch|offsets out of order|a claim of append time}"
OTHER_FEATURES = "{eligible.leader.replicas|group|kraft|metadata|share|streams}"
AFTER_A_STALE_BUMP = "DescribeTransactions, after a bump with the epoch before when ongoing: *"

DIFFERENCES = {
    # test_page.py holds the first three to the exact lists in the page.
    "Some APIs are not served": ["ApiVersions, the list: ApiKeys[*]: present -> absent"],
    "AddPartitionsToTxn ends at version 3": [
        "ApiVersions, *: ApiKeys[AddPartitionsToTxn].MaxVersion: 5 -> 3",
    ],
    "The newest versions are not served": ["ApiVersions, *: ApiKeys[*].MaxVersion: * -> *"],
    "One feature level": [
        f"ApiVersions, the list: *Features[{OTHER_FEATURES}.version]: present -> absent",
        "ApiVersions, the list: SupportedFeatures[transaction.version].MinVersion: 0 -> 2",
        # Version 3 cannot list a feature whose lowest level is 0.
        "ApiVersions, the list: SupportedFeatures[transaction.version]: absent -> present",
    ],
    "No reading from followers": [
        "Fetch, at a follower: *.ErrorCode: 0 -> 6",
        "Fetch, at a follower: *.Batches[*]: present -> absent",
        "Fetch, at a follower: *.{HighWatermark|LastStableOffset|LogStartOffset}: * -> -1",
        "Fetch, at a follower: *.CurrentLeader.*: -1 -> *",
        "Fetch, at a follower: NodeEndpoints[1]: absent -> present",
    ],
    "No recompression": [
        "*, compression.type=gzip: *.ErrorCode: 0 -> 40",
        "DescribeConfigs, its settings: *[compression.type].Value: uncompressed -> producer",
    ],
    "Groups and client metrics have no settings": [
        "IncrementalAlterConfigs, changing {a group|client metrics}: *.ErrorCode: 0 -> 42",
        "DescribeConfigs, describing {a group|client metrics}: *.Configs[*]: present -> absent",
    ],
    "Few broker settings change without a restart": [
        "IncrementalAlterConfigs, a limit: *.ErrorCode: 0 -> 42",
    ],
    "Safer defaults": [
        "CreateTopics, a default topic: *.ReplicationFactor: 1 -> 3",
        "CreateTopics, a default topic: *.Configs[min.insync.replicas].Value: 1 -> 2",
        "Metadata, a default topic: ReplicaCounts: [1] -> [3]",
        "{CreateTopics|DescribeConfigs}, *.Configs[min.insync.replicas].ConfigSource: 3 -> 5",
    ],
    "Settings of its own": [
        "{CreateTopics|DescribeConfigs}, *.Configs[weirlog.fsync]: absent -> present",
    ],
    "An unknown broker setting is refused": [
        "IncrementalAlterConfigs, an unknown setting of a node: *.ErrorCode: 0 -> 40",
    ],
    "Appending starts from the value in force": [
        "DescribeConfigs, appending to what is inherited: *.Value: delete,compact -> compact",
    ],
    "The internal topics are protected": [
        "IncrementalAlterConfigs, giving it retention: *.ErrorCode: 0 -> 44",
        "CreatePartitions, growing it: *.ErrorCode: 0 -> 44",
    ],
    "Batches are checked more strictly": [
        "Produce, {bytes after the batch|offsets out of order}: *.ErrorCode: 0 -> 87",
        "Produce, a claim of append time: *.ErrorCode: 0 -> 32",
        f"Produce, {ONLY_KAFKA_TAKES}: *.BaseOffset: 0 -> -1",
        f"Fetch, after {ONLY_KAFKA_TAKES}: *.Batches[0]: present -> absent",
        f"Fetch, after {ONLY_KAFKA_TAKES}: *.{{HighWatermark|LastStableOffset}}: * -> 0",
    ],
    "A gap just after a change of leader gets one more try": [
        "Produce, a gap at the new leader: *.ErrorCode: 45 -> 19",
    ],
    "A refused batch gets no log start": ["Produce, *: *.LogStartOffset: 0 -> -1"],
    "A move takes one more leader epoch": [
        "Metadata, the new replicas: *.LeaderEpoch: 1 -> 2",
        "Fetch, the new leader has it all: *.Batches[1].LeaderEpoch: 1 -> 2",
    ],
    "A named error in place of UNKNOWN_SERVER_ERROR": [
        "Produce, an unknown codec: *.ErrorCode: -1 -> 76",
        "Produce, {a corrupt payload in *|compressed offsets out of order}: *.ErrorCode: -1 -> 87",
        "IncrementalAlterConfigs, an unknown operation: *.ErrorCode: -1 -> 42",
        "CreateAcls, {any operation|any resource|a filter's pattern}: *.ErrorCode: -1 -> 42",
    ],
    "A retry reports no append time under CreateTime": [
        "Produce, {its retry|a retry five batches back}: *.LogAppendTimeMs: 1* -> -1",
    ],
    "A topic that Metadata creates is in the first answer": [
        "Metadata, the first time: Topics[$].ErrorCode: 3 -> 0",
        "Metadata, the first time: Topics[$].Partitions[0]: absent -> present",
        "Metadata, the first time: Topics[$].TopicId: no id -> id 1",
    ],
    "A deleted topic's id is unknown in a fetch session too": [
        "Fetch, in the old session: *.ErrorCode: 103 -> 100",
        "Fetch, in the old session: *.AbortedTransactions: None -> a list",
    ],
    "A fenced producer cannot abort its successor": [
        f"{AFTER_A_STALE_BUMP}.TransactionState: CompleteAbort -> Ongoing",
        f"{AFTER_A_STALE_BUMP}.ProducerEpoch: 2 -> 1",
        f"{AFTER_A_STALE_BUMP}.Topics[$]: absent -> present",
    ],
    "Only the same producer can retry EndTxn 5": [
        "EndTxn, a commit that only looks like a retry: ErrorCode: 0 -> 90",
        "EndTxn, a commit that only looks like a retry: {ProducerId|ProducerEpoch}: * -> -1",
        "Fetch, stored state *: Tag10000: absent -> *",
    ],
    "A commit after an abort is fenced": [
        "EndTxn, a commit with the epoch before when {aborted|timed out}: ErrorCode: 48 -> 90",
        "EndTxn, {it commits|the opposite of an abort}: ErrorCode: 48 -> 90",
    ],
    "A stored transaction has fewer fields": [
        "Fetch, stored state *: PreviousProducerId: id of $ -> -1",
        "Fetch, stored state *: ClientTransactionVersion: 2 -> 0",
    ],
    "The coordinator waits for the last transaction": [
        "InitProducerId, the first answer to a new process: ErrorCode: 51 -> 0",
        "InitProducerId, the first answer to a new process: {ProducerId|ProducerEpoch}: -1 -> *",
    ],
    # This shows only in when an answer changes, and Kafka is set to sweep often.
    "Transactions time out exactly": [],
    "A transactional batch needs a producer": [
        "Produce, a transactional batch of no producer: *.ErrorCode: 0 -> 87",
        "Produce, a transactional batch of no producer: *.BaseOffset: 0 -> -1",
    ],
    "WriteTxnMarkers only aborts": ["WriteTxnMarkers, a commit by force: *.ErrorCode: 0 -> 42"],
    "A producer's last timestamp is the broker's": [
        "DescribeProducers, *.LastTimestamp: 1* -> now",
    ],
    "An ACL that could never match is refused": [
        "CreateAcls, {another kind of principal|a host's name}: *.ErrorCode: 0 -> 42",
    ],
    "Both mechanisms in one request": [
        "AlterUserScramCredentials, both mechanisms at once: *.ErrorCode: 92 -> 0",
    ],
    "Only bytes have quotas": ["AlterClientQuotas, a share of time: *.ErrorCode: 0 -> 42"],
    "Two denials have other parts": [
        "AlterPartitionReassignments, * on the cluster *: Responses[$]: present -> absent",
        "DescribeUserScramCredentials, * on the cluster *: Results[*]: * -> *",
    ],
}


def matches(pattern: str, line: str) -> bool:
    wildcards = {r"\*": ".*", r"\{": "(", r"\|": "|", r"\}": ")"}
    expression = re.sub(r"\\.", lambda found: wildcards.get(found[0], found[0]), re.escape(pattern))
    return re.fullmatch(expression, line) is not None
