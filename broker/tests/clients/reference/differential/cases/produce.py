"""What a producer may send, and what it is told."""

from ..batches import (
    CONTROL,
    GZIP,
    HOUR_MS,
    LOG_APPEND_TIME,
    LZ4,
    SNAPPY,
    YESTERDAY_MS,
    ZSTD,
    Record,
    batch,
    plain,
    timed,
)
from ..comparison import conversation
from ..requests import LATEST, UNKNOWN, Request, Topic, at, fetch, list_offsets, produce
from ..talk import Talk

TOMORROW_MS = YESTERDAY_MS + 48 * HOUR_MS
ONE_RECORD = plain()[61:]

# Null records are left out, since Kafka never answers them.
MALFORMED = {
    "no bytes": b"",
    "a few bytes": b"\0" * 5,
    "half a header": plain()[:30],
    "a batch cut short": plain()[:-1],
    "two batches": plain() + plain(),
    "a wrong CRC": plain(Crc=1),
    "a length below a header's": plain(Length=20),
    "a negative length": plain(Length=-1),
    "magic 1": plain(Magic=1),
    "magic 3": plain(Magic=3),
    "no records": batch(),
    "a count above the records": plain(Count=2, LastOffsetDelta=1),
    "a count below the records": plain(2, Count=1, LastOffsetDelta=0),
    "a negative count": plain(Count=-1),
    "a last offset past the count": plain(LastOffsetDelta=5),
    "a base offset": plain(BaseOffset=7),
    "an unknown codec": plain(Attributes=7),
    "a control batch": plain(Attributes=CONTROL),
    "a record cut short": batch(Record(), payload=ONE_RECORD[:-2]),
    "bytes after the last record": batch(Record(), payload=ONE_RECORD + b"\0"),
    "a producer without a sequence": plain(Producer=5, ProducerEpoch=0),
    **{
        f"a corrupt payload in codec {codec}": batch(Record(), payload=b"junk", Attributes=codec)
        for codec in (GZIP, SNAPPY, LZ4, ZSTD)
    },
}
ODD = {
    "bytes after the batch": plain() + b"\0" * 5,
    "offsets out of order": batch(Record(offset_delta=1), Record(offset_delta=0)),
    "compressed offsets out of order": batch(
        Record(offset_delta=1), Record(offset_delta=0), Attributes=GZIP
    ),
    "a greatest time that is too low": timed(YESTERDAY_MS, MaxTimestamp=5),
    "a greatest time that is too high": timed(YESTERDAY_MS, MaxTimestamp=YESTERDAY_MS + 5),
    "a claim of append time": plain(Attributes=LOG_APPEND_TIME),
    "a leader epoch": plain(LeaderEpoch=9),
}


@conversation("Produce 0-2")
def retired_versions(talk: Talk) -> None:
    talk.ask("a retired version", produce(talk.topic(), plain()))


@conversation("Produce 3+")
def valid_batches(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1, 2, 3]])
    headers = (("twice", b"1"), ("twice", None), ("", b""))
    odd = [Record(None, None), Record(b"", b""), Record(headers=headers)]
    talk.ask("nulls, empties and headers", produce(topic, batch(*odd)))
    talk.ask("acks=1", produce(topic, plain(2)).but(Acks=1))
    for codec in (GZIP, SNAPPY, LZ4, ZSTD):
        talk.ask(f"codec {codec}", produce(topic, plain(3, Attributes=codec)))
    talk.ask("no time", produce(topic, timed(-1)))
    talk.ask("times out of order", produce(topic, timed(YESTERDAY_MS, YESTERDAY_MS - 9)))
    talk.ask("what was stored", fetch(topic, at(0)))


@conversation("Produce 3+")
def addressing(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1, 2], [1, 2]])
    talk.ask("an unknown topic", produce(UNKNOWN, plain()))
    talk.ask("an illegal name", produce(Topic("a b", UNKNOWN.id), plain()))
    talk.ask("an unknown partition", produce(topic, plain(), 2))
    talk.ask("a negative partition", produce(topic, plain(), -1))
    talk.ask("at a follower", produce(topic, plain()), node=2)
    talk.ask("at a node with no replica", produce(topic, plain()), node=3)
    talk.ask("acks=2", produce(topic, plain()).but(Acks=2))
    talk.ask("no topics", produce(topic, plain()).but(TopicData=[]))
    parts = [(0, plain()), (1, plain(Crc=1)), (2, plain())]
    partitions = [{"Index": index, "Records": records} for index, records in parts]
    data = [{"Name": topic.name, "TopicId": topic.id, "PartitionData": partitions}]
    talk.ask("good and bad together", produce(topic, None).but(TopicData=data))


@conversation("Produce 3+")
def without_acks(talk: Talk) -> None:
    topic = talk.topic()
    connection = talk.send(produce(topic, plain()).but(Acks=0))
    connection.send(produce(topic, plain()), talk.version("Produce"))
    talk.hear("only the request after it is answered", connection)
    talk.hear("a refusal", talk.send(produce(topic, plain(), 1).but(Acks=0)))


@conversation("Produce 3+")
def malformed_batches(talk: Talk) -> None:
    topic = talk.topic()
    for label, content in MALFORMED.items():
        talk.ask(label, produce(topic, content))
    talk.ask("nothing was stored", list_offsets(topic, LATEST))


@conversation()
def odd_batches(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1]] * len(ODD))
    for partition, (label, content) in enumerate(ODD.items()):
        talk.ask(label, produce(topic, content, partition))
        talk.ask(f"after {label}", fetch(topic, at(0, partition)))


@conversation("Produce 3+")
def topic_limits(talk: Talk) -> None:
    settings = {
        "cleanup.policy": "compact",
        "max.message.bytes": str(len(plain(3))),
        "message.timestamp.before.max.ms": str(25 * HOUR_MS),
    }
    topic = talk.topic(settings=settings)
    talk.ask("at the size limit", produce(topic, plain(3)))
    talk.ask("over the size limit", produce(topic, plain(4)))
    talk.ask("no key", produce(topic, batch(Record(), Record(None), Record(None))))
    talk.ask("no key, compressed", produce(topic, batch(Record(None), Attributes=SNAPPY)))
    talk.ask("too old", produce(topic, timed(YESTERDAY_MS, YESTERDAY_MS - 2 * HOUR_MS)))
    talk.ask("too new", produce(topic, timed(TOMORROW_MS)))
    talk.ask("what was stored", list_offsets(topic, LATEST))


@conversation("Produce 3+")
def log_append_time(talk: Talk) -> None:
    topic = talk.topic(settings={"message.timestamp.type": "LogAppendTime"})
    talk.ask("uncompressed", produce(topic, plain(2)))
    talk.ask("compressed", produce(topic, plain(2, Attributes=GZIP)))
    talk.ask("any time will do", produce(topic, timed(TOMORROW_MS)))
    idempotent = produce(topic, plain(Producer=7, ProducerEpoch=0, BaseSequence=0))
    talk.ask("idempotent", idempotent)
    talk.ask("its retry", idempotent)
    talk.ask("what was stored", fetch(topic, at(0)))
    talk.ask("by time", list_offsets(topic, YESTERDAY_MS + HOUR_MS))


@conversation("Produce 3+")
def sequences(talk: Talk) -> None:
    topic = talk.topic()

    def sent(epoch: int, sequence: int, count: int = 2, producer: int = 7) -> Request:
        stamp = {"Producer": producer, "ProducerEpoch": epoch, "BaseSequence": sequence}
        return produce(topic, plain(count, **stamp))

    talk.ask("a first batch that is not the producer's first", sent(0, 4, producer=6))
    topic = talk.topic("-again")
    talk.ask("the first", sent(0, 0))
    talk.ask("its retry", sent(0, 0))
    talk.ask("a gap", sent(0, 3))
    talk.ask("an overlap", sent(0, 1))
    talk.ask("a retry of another length", sent(0, 0, count=1))
    for sequence in range(2, 12, 2):
        talk.ask(f"sequence {sequence}", sent(0, sequence))
    talk.ask("a retry five batches back", sent(0, 2))
    talk.ask("a retry six batches back", sent(0, 0))
    talk.ask("a new epoch that does not start at 0", sent(1, 12))
    talk.ask("a new epoch", sent(1, 0))
    talk.ask("the old epoch", sent(0, 12))
    talk.ask("a stranger in mid-sequence", sent(0, 2**31 - 1, producer=8))
    talk.ask("a sequence that wraps", sent(0, 1, producer=8))
    talk.ask("what was stored", fetch(topic, at(0)))


@conversation("InitProducerId")
def producer_ids(talk: Talk) -> None:
    request = Request("InitProducerId", TransactionalId=None, TransactionTimeoutMs=60_000)
    first = talk.ask("a new id", request, until=lambda answer: answer["ErrorCode"] == 0)
    talk.ask("a known id", request.but(ProducerId=first["ProducerId"], ProducerEpoch=0))
    talk.ask("an id without an epoch", request.but(ProducerId=first["ProducerId"]))
    talk.ask("an empty transactional id", request.but(TransactionalId=""))
    talk.ask("no transaction, so any timeout", request.but(TransactionTimeoutMs=-1))
