"""A producer whose epochs run out goes on under a new id. No request skips to the last epoch."""

from dataclasses import replace

from ..comparison import conversation
from ..requests import at, fetch_committed
from ..talk import Talk
from ..transactor import BOTH_PROTOCOLS, COMMIT, Transactor

LAST_EPOCH = 32_766


def at_the_last_epoch(talk: Talk) -> Transactor:
    producer = Transactor.started(talk)
    while producer.epoch < LAST_EPOCH:
        producer.restart()
    return producer


@conversation(*BOTH_PROTOCOLS, is_slow=True)
def committing(talk: Talk) -> None:
    producer, topic = at_the_last_epoch(talk), talk.topic()
    producer.write(topic)
    last = producer.shifted(0)
    producer.finish(COMMIT, "the last commit")
    last.ask("its retry", last.end(COMMIT))
    last.ask_leader("a delayed batch", last.produce(topic))
    producer.show("after the last commit")
    producer.write(topic, label="the next transaction")
    producer.finish(COMMIT, "the next commit")
    producer.ask("a bump", producer.bump())
    producer.ask("a retry of the bump", producer.bump())
    talk.ask("what was stored", fetch_committed(topic, at(0)))


@conversation(*BOTH_PROTOCOLS, is_slow=True)
def taking_over(talk: Talk) -> None:
    old, topic = at_the_last_epoch(talk), talk.topic()
    old.write(topic)
    new = replace(old)
    new.restart("a new process")
    old.ask_leader("the old one writes on", old.produce(topic))
    old.ask("the old one commits", old.end(COMMIT))
    new.write(topic, label="the new one writes")
    new.finish(COMMIT, "the new one commits")
    talk.ask("what was stored", fetch_committed(topic, at(0)))
