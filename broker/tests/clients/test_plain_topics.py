"""A topic with no pipeline looks to each client as it does in Kafka."""

import pytest
from confluent_kafka import OFFSET_END, KafkaError, KafkaException, TopicPartition
from confluent_kafka.cimpl import NewTopic

from harness.admin import Admin
from harness.clients import Clients
from harness.cluster import Cluster
from harness.records import CODECS, Record, numbered
from harness.waiting import PATIENCE_S, eventually

COMPRESSIBLE = [Record(key=b"%d" % n, value=b"ebb and flow %d " % n * 50) for n in range(200)]
AWKWARD = [
    Record(value=b"no key"),
    Record(key=b"", value=b"empty key"),
    Record(key=b"empty value", value=b""),
    Record(key=b"\x00\xff\n", value=bytes(range(256))),
    Record(key=b"tombstone"),
    Record(),
    Record(value=b"repeated headers", headers=(("a", b"1"), ("b", b"2"), ("a", b"3"), ("a", b"1"))),
    Record(value=b"odd headers", headers=(("null", None), ("empty", b""), ("é", "ß".encode()))),
]


@pytest.mark.parametrize("codec", CODECS)
def test_every_client_reads_what_every_client_wrote(
    cluster: Cluster, clients: Clients, codec: str
) -> None:
    sent = COMPRESSIBLE + AWKWARD
    cluster.create("t", partitions=len(clients.all))
    for partition, client in enumerate(clients.all.values()):
        client.produce("t", partition, sent, codec=codec, acks="all")

    stored = clients.read("t")
    for partition, name in enumerate(clients.all):
        own = [(each.offset, each.record) for each in stored if each.partition == partition]
        assert own == list(enumerate(sent)), f"as written by {name}"
        # A client leaves a batch uncompressed if it would not shrink.
        codecs = cluster.nodes[0].records_by_codec("t", partition)
        assert codecs[codec] >= len(COMPRESSIBLE), f"as written by {name}"


@pytest.mark.parametrize("acks", ["0", "1", "all"])
def test_records_are_stored_in_order_at_every_level_of_acks(
    cluster: Cluster, clients: Clients, acks: str
) -> None:
    sent = numbered(range(500))
    cluster.create("t", partitions=len(clients.all))
    for partition, client in enumerate(clients.all.values()):
        client.produce("t", partition, sent, codec="none", acks=acks)

    expected = sent * len(clients.all)
    with clients.confluent.reader("t") as reader:
        reader.read_until(len(expected))
    assert [each.record for each in clients.confluent.read("t")] == expected


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_time_finds_the_first_record_at_or_after_it(
    cluster: Cluster, clients: Clients, codec: str
) -> None:
    batches_ms = [[1000, 3000, 2000], [2500, 5000, 5000], [4000, 7000]]
    cluster.create("t")
    with clients.confluent.sender({"compression.type": codec, "linger.ms": 1000}) as sender:
        for batch in batches_ms:
            for time_ms in batch:
                sender.send("t", COMPRESSIBLE[0], timestamp_ms=time_ms)
            sender.flush()

    times_ms = [time_ms for batch in batches_ms for time_ms in batch]
    assert [each.timestamp_ms for each in clients.confluent.read("t")] == times_ms
    with clients.confluent.consumer() as consumer:
        for asked_ms in [0, *times_ms, *(time_ms + 1 for time_ms in times_ms)]:
            (found,) = consumer.offsets_for_times([TopicPartition("t", 0, asked_ms)], PATIENCE_S)
            later = (offset for offset, time_ms in enumerate(times_ms) if time_ms >= asked_ms)
            assert found.offset == next(later, OFFSET_END), f"at {asked_ms} ms"


def test_producing_to_a_missing_topic_creates_it(clients: Clients) -> None:
    sent = numbered(range(3))
    for name, client in clients.all.items():
        client.produce(f"by-{name}", 0, sent, codec="none", acks="all")
        assert [each.record for each in clients.confluent.read(f"by-{name}")] == sent


def test_an_admin_client_creates_and_deletes_topics(admin: Admin, clients: Clients) -> None:
    def create(partitions: int) -> None:
        topic = NewTopic("t", partitions, config={"max.message.bytes": "2000000"})
        admin.client.create_topics([topic])["t"].result(PATIENCE_S)

    def delete() -> None:
        admin.client.delete_topics(["t"])["t"].result(PATIENCE_S)

    def partition_counts() -> dict[str, int]:
        topics = admin.client.list_topics(timeout=PATIENCE_S).topics
        return {name: len(topic.partitions) for name, topic in topics.items()}

    create(partitions=3)
    assert partition_counts() == {"t": 3}
    clients.confluent.produce("t", 0, numbered(range(5)))
    with pytest.raises(KafkaException) as refusal:
        create(partitions=3)
    assert refusal.value.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS

    delete()
    assert partition_counts() == {}
    with pytest.raises(KafkaException) as refusal:
        delete()
    assert refusal.value.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART

    create(partitions=2)
    assert partition_counts() == {"t": 2}
    assert clients.confluent.read("t") == []


@pytest.mark.parametrize("outage", ["stop", "kill", "pause"])
def test_a_producer_and_a_tailing_consumer_carry_on_through_an_outage(
    cluster: Cluster, clients: Clients, outage: str
) -> None:
    (node,) = cluster.nodes
    begin, end = {
        "stop": (node.stop, node.start),
        "kill": (node.kill, node.start),
        "pause": (node.pause, node.resume),
    }[outage]
    before, during = numbered(range(100)), numbered(range(100, 200))
    cluster.create("t")
    with (
        clients.confluent.reader("t") as reader,
        clients.confluent.sender({"socket.timeout.ms": 2000}) as sender,
    ):
        for record in before:
            sender.send("t", record)
        reader.read_until(len(before))
        errors = sender.poll().connection_errors
        begin()
        for record in during:
            sender.send("t", record)
        eventually("the producer to notice", lambda: sender.poll().connection_errors > errors)
        end()
        sender.flush()
        reader.read_until(len(before + during))

    assert [(each.offset, each.record) for each in reader.stored] == list(
        enumerate(before + during)
    )
    assert clients.confluent.read("t") == reader.stored
