"""The topic that holds the transactions, and its records."""

from ..batches import plain, read_batches
from ..comparison import conversation
from ..protocol import Message
from ..requests import (
    LATEST,
    TIMEOUT_MS,
    Request,
    Topic,
    alter_config,
    at,
    describe_configs,
    fetch,
    list_offsets,
    listed_offset,
    metadata,
    produce,
)
from ..talk import Talk
from ..transactor import ABORT, BOTH_PROTOCOLS, COMMIT, Transactor
from .log_offsets import delete_records

STATE_TOPIC = "__transaction_state"


def state_topic(talk: Talk) -> tuple[Topic, Message]:
    """Gives its metadata too, and makes sure that it exists."""
    Transactor.unknown(talk)
    talk.brokers.settle()
    (found,) = talk.call(metadata(STATE_TOPIC))["Topics"]
    return Topic(STATE_TOPIC, found["TopicId"]), found


@conversation()
def the_topic(talk: Talk) -> None:
    topic, found = state_topic(talk)
    replica_counts = [len(each["ReplicaNodes"]) for each in found["Partitions"]]
    shape = {"IsInternal": found["IsInternal"], "ReplicaCounts": replica_counts}
    talk.note("its shape", "Metadata", shape)
    keys = ["cleanup.policy", "compression.type", "min.insync.replicas", "segment.bytes"]
    talk.ask(
        "its settings", describe_configs(STATE_TOPIC, [*keys, "unclean.leader.election.enable"])
    )
    leader = next(it["LeaderId"] for it in found["Partitions"] if it["PartitionIndex"] == 0)
    talk.ask("a write to it", produce(topic, plain()), leader)
    producer = Transactor.started(talk)
    producer.ask("adding it to a transaction", producer.add((topic, [0])))
    emptying = alter_config(STATE_TOPIC, "cleanup.policy", "delete")
    talk.ask("giving it retention", emptying.but(ValidateOnly=True))
    growing = [{"Name": STATE_TOPIC, "Count": 99, "Assignments": None}]
    grow = Request("CreatePartitions", Topics=growing, TimeoutMs=TIMEOUT_MS)
    talk.ask("growing it", grow.but(ValidateOnly=True))
    talk.ask("deleting its records", delete_records(topic, 0), leader)


@conversation(*BOTH_PROTOCOLS)
def its_records(talk: Talk) -> None:
    log, found = state_topic(talk)
    leaders = {each["PartitionIndex"]: each["LeaderId"] for each in found["Partitions"]}

    def end_of(index: int) -> int:
        return listed_offset(talk.call(list_offsets(log, LATEST, index), leaders[index]))

    starts = {index: end_of(index) for index in leaders}
    producer, topic = Transactor.started(talk), talk.topic()
    for is_commit in (COMMIT, ABORT):
        producer.write(topic)
        producer.finish(is_commit)
    producer.restart()

    decode, values = talk.brokers.protocol.decode_stored, []
    for index, start in starts.items():
        answer = talk.call(fetch(log, at(start, index)), leaders[index])
        for batch in read_batches(answer["Responses"][0]["Partitions"][0]["Records"]):
            for record in batch["Records"]:
                key = decode("TransactionLogKey", record["RecordKey"])
                if key["TransactionalId"] == producer.name:
                    value = decode("TransactionLogValue", record["Value"])
                    values.append({"Home": index, "KeyVersion": key["Version"]} | value)
    talk.note("how many are stored", "Fetch", {"Count": len(values)})
    for number, value in enumerate(values):
        talk.note(f"stored state {number}", "Fetch", value)
