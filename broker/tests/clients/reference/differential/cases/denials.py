"""What a user is told who may do nothing, and one who may only describe."""

from collections.abc import Iterator

from ..batches import plain
from ..comparison import conversation
from ..group import Group, Member
from ..requests import (
    BROKER,
    DESCRIBE,
    GROUP,
    LATEST,
    TOPIC,
    TRANSACTIONAL_ID,
    UNKNOWN,
    Request,
    Topic,
    acl,
    alter_config,
    at,
    create_acls,
    create_topics,
    delete_topics,
    describe_configs,
    fetch,
    find_coordinator,
    list_offsets,
    metadata,
    new_topic,
    produce,
)
from ..scram import credential, enrol
from ..talk import Talk
from ..transactor import Transactor, describe_transactions, find_transaction_coordinator

# The versions at which answers to a denial change their shape.
SUBJECTS = (
    *("Produce 11-13", "Fetch 11-13", "Metadata 10-12", "DeleteTopics 4-6", "CreateTopics 4-6"),
    *("OffsetFetch 6-8", "FindCoordinator 2-4", "LeaveGroup 2-4", "DescribeGroups 4-6"),
)


def about_topic(topic: Topic) -> Iterator[Request]:
    indexes = {"Name": topic.name, "PartitionIndexes": [0]}
    yield produce(topic, plain())
    yield fetch(topic, at(0))
    yield list_offsets(topic, LATEST)
    yield metadata(topic.name).but(IncludeTopicAuthorizedOperations=True)
    yield Request("DescribeTopicPartitions", Topics=[{"Name": topic.name}])
    yield Request("DescribeProducers", Topics=[indexes])
    yield Request(
        "OffsetForLeaderEpoch", ReplicaId=-1, Topics=[{"Topic": topic.name, "Partitions": [{}]}]
    )
    yield Request("DeleteRecords", Topics=[{"Name": topic.name, "Partitions": [{}]}])
    yield describe_configs(topic.name, None)
    yield alter_config(topic.name, "retention.ms", "1")
    yield Request("CreatePartitions", Topics=[{"Name": topic.name, "Count": 9}])
    yield create_topics(new_topic(topic.name))
    yield delete_topics(topic.name)


def about_group(group: Group, topic: Topic) -> Iterator[Request]:
    member, topics = Member(group), [{"Name": topic.name, "Partitions": [{}]}]
    yield from (member.join(), member.sync(), member.heartbeat(), member.leave())
    yield from (group.commit(topic, 1), group.offsets(topic, 0), group.delete())
    yield from (find_coordinator(group.name), Request("ListGroups"))
    yield group.describe().but(IncludeAuthorizedOperations=True)
    yield Request("OffsetDelete", GroupId=group.name, Topics=topics)


def about_transaction(own: Transactor, group: Group, topic: Topic) -> Iterator[Request]:
    yield from (own.init(), own.add((topic, [0])), own.add_group(group.name), own.end(True))
    yield from (own.produce(topic), own.offset(group, topic, 1))
    yield from (find_transaction_coordinator(own.name), describe_transactions(own.name))
    yield Request("ListTransactions")


def about_cluster(topic: Topic) -> Iterator[Request]:
    partitions = [{"Name": topic.name, "Partitions": [{"Replicas": [2]}]}]
    any_acl = dict.fromkeys(
        ["ResourceTypeFilter", "PatternTypeFilter", "Operation", "PermissionType"], 1
    )
    yield Request("InitProducerId", TransactionalId=None)
    yield Request("DescribeCluster", IncludeClusterAuthorizedOperations=True)
    yield describe_configs("1", None, BROKER)
    yield alter_config("", "log.retention.ms", "1", kind=BROKER)
    yield Request("ListConfigResources")
    yield Request("DescribeLogDirs", Topics=None)
    yield Request("ElectLeaders", TopicPartitions=[{"Topic": topic.name, "Partitions": [0]}])
    yield Request("AlterPartitionReassignments", Topics=partitions)
    yield Request("ListPartitionReassignments")
    yield Request("DescribeAcls", **any_acl)
    yield Request("DeleteAcls", Filters=[any_acl])
    yield create_acls(acl("other", TOPIC, topic.name, DESCRIBE))
    yield Request("DescribeUserScramCredentials", Users=[{"Name": "other"}])
    yield enrol(credential("other"))
    yield Request("DescribeClientQuotas")
    yield Request("AlterClientQuotas", Entries=[{"Entity": [{"EntityType": "user"}]}])


@conversation(*SUBJECTS)
def lacking_rights(talk: Talk) -> None:
    topic, group, transactor = talk.topic(), Group(talk), Transactor.started(talk)
    group.call(group.commit(topic, 1))
    talk.call(enrol(credential("nobody-" + talk.name), credential("onlooker-" + talk.name)))
    kinds = (TOPIC, GROUP, TRANSACTIONAL_ID)
    talk.call(create_acls(*(acl("onlooker-" + talk.name, it, talk.name, DESCRIBE) for it in kinds)))
    for who in ("nobody", "onlooker"):
        talk.act_as(f"{who}-{talk.name}")
        for what, node, requests in [
            ("a topic", 1, about_topic(topic)),
            ("an unknown topic", 1, about_topic(UNKNOWN)),
            ("a group", group.node, about_group(group, topic)),
            ("a transaction", transactor.node, about_transaction(transactor, group, topic)),
            ("the cluster", 1, about_cluster(topic)),
        ]:
            for request in requests:
                talk.ask(f"{who} on {what} by {request.api}", request, node)
        talk.ask(f"{who} on all topics", Request("Metadata", Topics=None))
        if talk.version("Metadata") >= 12:
            by_id = [{"TopicId": topic.id, "Name": None}]
            talk.ask(f"{who} by id", Request("Metadata", Topics=by_id))
            talk.ask(f"{who} deleting by id", delete_topics().but(Topics=by_id))
