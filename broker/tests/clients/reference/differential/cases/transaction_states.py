"""What each state of a transaction makes of a request with the current epoch, or the one before.

The earlier epoch is that of a retry, a late request, or a producer that was fenced or timed out.
"""

from collections.abc import Iterator, Sequence
from itertools import product

from ..comparison import conversation
from ..group import Group
from ..requests import TIMEOUT_MS, Topic, at, fetch_committed
from ..talk import Talk
from ..transactor import ABORT, BOTH_PROTOCOLS, COMMIT, OUTCOMES, Transactor

STATES = ("empty", "ongoing", "committed", "aborted", "timed out")
EPOCHS = {"the current epoch": 0, "the epoch before": -1}
# Kafka gives its own write of the abort no longer than this.
BRIEF_TIMEOUT_MS = 500


def a_partition_for_each_state(talk: Talk) -> Topic:
    return talk.topic(replicas=[[1]] * len(STATES))


def heading_for(state: str, talk: Talk, suffix: str, topic: Topic) -> Transactor:
    """It has written no records. It is in that state already, unless it has to time out."""
    timeout_ms = BRIEF_TIMEOUT_MS if state == "timed out" else TIMEOUT_MS
    producer = Transactor.started(talk, suffix, timeout_ms)
    if state != "empty":
        producer.ask(None, producer.add((topic, [STATES.index(state)])))
    if state in ("committed", "aborted"):
        producer.finish(COMMIT if state == "committed" else ABORT)
    return producer


def in_each_state(
    talk: Talk, topic: Topic, cases: Sequence[str]
) -> Iterator[tuple[str, str, Transactor]]:
    """Gives each case and state a producer, which has the coordinator's epoch.

    Afterwards it notes what has become of each. The timeouts run out while the others are in use.
    """
    slow = {it: heading_for("timed out", talk, f" {it} when timed out", topic) for it in cases}
    for state, case in product(STATES, cases):
        if state == "timed out":
            slow[case].wait_for_timeout()
            producer = slow[case].shifted(1)
            producer.timeout_ms = TIMEOUT_MS
        else:
            producer = heading_for(state, talk, f" {case} when {state}", topic)
        yield case, state, producer
        producer.show(f"after {case} when {state}")


@conversation(*BOTH_PROTOCOLS)
def ending(talk: Talk) -> None:
    cases = {
        f"{outcome} with {epoch}": (is_commit, shift)
        for (outcome, is_commit), (epoch, shift) in product(OUTCOMES.items(), EPOCHS.items())
    }
    for case, state, producer in in_each_state(talk, a_partition_for_each_state(talk), [*cases]):
        is_commit, shift = cases[case]
        producer.ask(f"{case} when {state}", producer.shifted(shift).end(is_commit))


@conversation(*BOTH_PROTOCOLS)
def bumping(talk: Talk) -> None:
    cases = {f"a bump with {epoch}": shift for epoch, shift in EPOCHS.items()}
    for case, state, producer in in_each_state(talk, a_partition_for_each_state(talk), [*cases]):
        request = producer.shifted(cases[case]).bump()
        producer.ask(f"{case} when {state}", request)
        producer.ask(f"a retry of {case} when {state}", request)


@conversation(*BOTH_PROTOCOLS)
def taking_over(talk: Talk) -> None:
    topic = a_partition_for_each_state(talk)
    for case, state, old in in_each_state(talk, topic, ["a new process"]):
        old.ask(f"{case} when {state}", old.init())
        old.ask(f"the old one adds, once {state}", old.add((topic, [0])))
        old.ask(f"the old one aborts, once {state}", old.end(ABORT))
        old.ask(f"the old one bumps, once {state}", old.bump())


@conversation(*BOTH_PROTOCOLS)
def late_writes(talk: Talk) -> None:
    """None may open a transaction that no coordinator would end."""
    group, topic = Group(talk), a_partition_for_each_state(talk)
    for _, state, producer in in_each_state(talk, topic, ["late writes"]):
        late, own = producer.shifted(-1), STATES.index(state)
        late.ask_leader(f"late records when {state}", late.produce(topic, own))
        elsewhere = late.produce(topic, (own + 1) % len(STATES))
        late.ask_leader(f"late records elsewhere when {state}", elsewhere)
        late.ask(f"a late offset when {state}", late.offset(group, topic, 1), group.node)
        late.ask(f"a late partition when {state}", late.add((topic, [0])))
        late.ask(f"a late group when {state}", late.add_group(group.name))
    everything = [at(0, index) for index in range(len(STATES))]
    talk.ask("only markers were stored", fetch_committed(topic, *everything))
