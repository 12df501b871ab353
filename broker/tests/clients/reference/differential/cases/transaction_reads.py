"""What a reader sees of open, committed, aborted and timed-out transactions."""

from ..batches import YESTERDAY_MS, plain, timed
from ..comparison import conversation
from ..requests import (
    EARLIEST,
    LATEST,
    READ_COMMITTED,
    TIMEOUT_MS,
    at,
    fetch,
    fetch_committed,
    list_offsets,
    produce,
)
from ..talk import Talk
from ..transactor import ABORT, BOTH_PROTOCOLS, COMMIT, Transactor
from .log_offsets import delete_records

GREATEST_TIME = -3
FIRST_WITH_GREATEST_TIME = 7
# One write must fit in it, even on a busy machine.
SHORT_TIMEOUT_MS = 3000


@conversation("Fetch")
def isolation(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic()
    producer.write(topic)
    producer.finish(ABORT)
    producer.write(topic)
    talk.ask("committed records", fetch_committed(topic, at(0)))
    talk.ask("all records", fetch(topic, at(0)))
    talk.ask("from the stable offset", fetch_committed(topic, at(3)))
    talk.ask("from beyond it", fetch_committed(topic, at(4)))
    talk.ask("from beyond the end", fetch_committed(topic, at(6)))


@conversation(*BOTH_PROTOCOLS)
def interleaved(talk: Talk) -> None:
    one, two = Transactor.started(talk, "-one"), Transactor.started(talk, "-two")
    topic = talk.topic(replicas=[[1, 2, 3]] * 2)
    both = fetch_committed(topic, at(0), at(0, 1))
    one.write(topic)
    two.write(topic)
    two.write(topic, 1)
    talk.call(produce(topic, plain()))
    one.write(topic)
    talk.ask("both are open", both)
    two.finish(ABORT)
    talk.ask("the earlier holds the later back", both)
    two.write(topic)
    one.finish(COMMIT)
    talk.ask("up to the later one's next", both)
    two.finish(ABORT)
    one.write(topic)
    one.finish(ABORT)
    for offset in range(17):
        talk.ask(f"from offset {offset}", fetch_committed(topic, at(offset)))


@conversation("ListOffsets 2+")
def offsets(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic()
    times = {"the end": LATEST, "the start": EARLIEST, "a time": YESTERDAY_MS}
    if talk.version("ListOffsets") >= FIRST_WITH_GREATEST_TIME:
        times["the greatest time"] = GREATEST_TIME

    def ask_all(when: str) -> None:
        for what, time_ms in times.items():
            request = list_offsets(topic, time_ms)
            talk.ask(f"{what} of all records, {when}", request)
            talk.ask(
                f"{what} of committed ones, {when}", request.but(IsolationLevel=READ_COMMITTED)
            )

    talk.call(produce(topic, timed(YESTERDAY_MS - 5)))
    producer.write(topic)
    ask_all("while open")
    producer.finish(ABORT)
    ask_all("once aborted")


@conversation(*BOTH_PROTOCOLS)
def waiting(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic()
    request = fetch_committed(topic, at(0)).but(MinBytes=1, MaxWaitMs=TIMEOUT_MS)
    held = talk.send(request)
    producer.write(topic)
    talk.ask("open records do not count", request.but(MaxWaitMs=20))
    session = talk.ask("a session", request.but(MaxWaitMs=0, SessionEpoch=0))["SessionId"]
    producer.finish(COMMIT)
    talk.hear("a commit ends the wait", held)
    talk.ask("the session has it", fetch_committed(topic).but(SessionId=session, SessionEpoch=1))


@conversation(*BOTH_PROTOCOLS)
def timing_out(talk: Talk) -> None:
    producer, topic = Transactor.started(talk, timeout_ms=SHORT_TIMEOUT_MS), talk.topic()
    producer.write(topic)
    producer.wait_for_timeout("it is aborted")
    talk.ask("its records are aborted", fetch_committed(topic, at(0)))
    producer.ask_leader("it writes on", producer.produce(topic))
    producer.ask("it commits", producer.end(COMMIT))
    producer.ask("it recovers", producer.bump())


@conversation()
def deleting_records(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic()
    stable_end = list_offsets(topic, LATEST).but(IsolationLevel=READ_COMMITTED)
    producer.write(topic)
    producer.write(topic)
    talk.ask("into an open transaction", delete_records(topic, 2))
    talk.ask("the stable offset follows", stable_end)
    talk.ask("the rest is still open", fetch_committed(topic, at(2)))
    producer.finish(ABORT)
    talk.ask("the rest is aborted", fetch_committed(topic, at(2)))
