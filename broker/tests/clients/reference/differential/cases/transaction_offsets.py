"""A group's offsets as part of a transaction."""

from dataclasses import replace

from ..comparison import conversation
from ..group import Group, Member
from ..requests import UNKNOWN, Request, Topic
from ..talk import Talk
from ..transactor import ABORT, BOTH_PROTOCOLS, COMMIT, OUTCOMES, Transactor
from .group_offsets import delete_offsets


def stable(group: Group, topic: Topic | None, *partitions: int) -> Request:
    return group.offsets(topic, *partitions).but(RequireStable=True)


def commit(producer: Transactor, group: Group, topic: Topic, offset: int, index: int = 0) -> None:
    producer.include(group)
    producer.ask(None, producer.offset(group, topic, offset, index), group.node)


@conversation("TxnOffsetCommit", "EndTxn", "OffsetFetch 4+")
def pending(talk: Talk) -> None:
    producer, group, topic = Transactor.started(talk), Group(talk), talk.topic(replicas=[[1], [1]])
    for offset, (label, is_commit) in enumerate(OUTCOMES.items(), 5):
        producer.include(group)
        request = producer.offset(
            group, topic, offset, CommittedLeaderEpoch=3, CommittedMetadata="é"
        )
        producer.ask(f"before {label}", request, group.node)
        group.ask(f"offsets before {label}", group.offsets(topic, 0, 1))
        group.ask(f"stable offsets before {label}", stable(group, topic, 0, 1))
        group.ask(f"every stable offset before {label}", stable(group, None))
        producer.finish(is_commit)
        group.ask(f"stable offsets after {label}", stable(group, topic, 0, 1))
        producer.ask(f"a delayed offset after {label}", request, group.node)


@conversation("TxnOffsetCommit")
def refusals(talk: Talk) -> None:
    producer, group, topic = Transactor.started(talk), Group(talk), talk.topic()
    request = producer.offset(group, topic, 1)
    for label, impostor in producer.impostors().items():
        impostor.ask(label, impostor.offset(group, topic, 1), group.node)
    producer.ask("a group that was not added", request, group.node)
    producer.show("after a group that was not added")
    producer.include(group)
    talk.ask("at another node", request, group.other_node)
    unknown = producer.offset(group, UNKNOWN, 1)
    faulty = {
        "no group id": request.but(GroupId=""),
        "no topics": request.but(Topics=[]),
        "an unknown topic": unknown,
        "an unknown partition": producer.offset(group, topic, 1, 1),
        "too much metadata": producer.offset(group, topic, 2, CommittedMetadata="m" * 4097),
        "null metadata": producer.offset(group, topic, 3, CommittedMetadata=None),
        "known and unknown": unknown.but(
            Topics=[*unknown.body["Topics"], *producer.offset(group, topic, 4).body["Topics"]]
        ),
    }
    for label, each in faulty.items():
        producer.ask(label, each, group.node)
    producer.finish(COMMIT)
    group.ask("what was committed", stable(group, None))


@conversation("TxnOffsetCommit 3+")
def with_members(talk: Talk) -> None:
    producer, group, topic = Transactor.started(talk), Group(talk), talk.topic()
    producer.include(group)

    def ask(label: str, sender: Member) -> None:
        request = producer.offset(group, topic, len(talk.transcript)).but(
            MemberId=sender.id,
            GroupInstanceId=sender.instance,
            GenerationIdOrMemberEpoch=sender.generation,
        )
        producer.ask(label, request, group.node)

    ask("a generation of an unknown group", Member(group, "who", generation=1))
    ask("a member of an unknown group", Member(group, "who"))
    member = Member(group, instance="static")
    member.joined("joining", member.start_joining())
    ask("before the assignment", member)
    group.call(member.sync())
    ask("from outside", Member(group))
    ask("by a member", member)
    ask("by a stranger", Member(group, "stranger", generation=1))
    ask("by nobody in this generation", Member(group, generation=1))
    ask("by a replaced instance", replace(member, id="replaced"))
    ask("in another generation", replace(member, generation=2))
    ask("in no generation", replace(member, generation=-1))
    group.call(member.leave())
    ask("after leaving", member)
    producer.finish(COMMIT)
    group.ask("the member's offset outlasts it", stable(group, topic, 0))


@conversation(*BOTH_PROTOCOLS)
def the_last_written_wins(talk: Talk) -> None:
    one, two = Transactor.started(talk, "-one"), Transactor.started(talk, "-two")
    group, topic = Group(talk), talk.topic()
    commit(one, group, topic, 1)
    group.ask("a plain commit meanwhile", group.commit(topic, 2))
    group.ask("it shows at once", group.offsets(topic, 0))
    group.ask("it is not stable", stable(group, topic, 0))
    one.finish(COMMIT)
    group.ask("it outlasts the earlier transaction", stable(group, topic, 0))
    commit(one, group, topic, 3)
    commit(two, group, topic, 4)
    two.finish(COMMIT)
    group.ask("one of two is open", stable(group, topic, 0))
    one.finish(COMMIT)
    group.ask("both are committed", stable(group, topic, 0))
    commit(one, group, topic, 5)
    one.restart()
    group.ask("a new process drops what was pending", stable(group, topic, 0))


@conversation()
def deleting_what_is_pending(talk: Talk) -> None:
    producer, group, topic = Transactor.started(talk), Group(talk), talk.topic(replicas=[[1], [1]])
    commit(producer, group, topic, 1)
    commit(producer, group, topic, 2, 1)
    group.ask("a group of pending offsets", group.describe())
    group.ask("deleting one", delete_offsets(group, topic, 0))
    group.ask("after deleting one", stable(group, topic, 0, 1))
    producer.finish(COMMIT)
    group.ask("the other is committed", stable(group, topic, 0, 1))
    commit(producer, group, topic, 3)
    group.ask("deleting the group", group.delete())
    producer.finish(COMMIT)
    group.ask("after deleting the group", stable(group, topic, 0, 1))
    commit(producer, group, topic, 4)
    producer.finish(ABORT)
    group.ask("a group of aborted offsets", group.describe())
