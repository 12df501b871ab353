"""From starting a node on an empty folder to its first acknowledged write."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from beside import brokers
from beside.brokers import Broker
from beside.load import Load, finish, note, start
from beside.report import Report, Samples, figure, judged, table, times
from beside.stage import KAFKA, WEIRLOG, Stage

ONE_RECORD = Load(batch_bytes=0, warm_records=0, records=1)


def first_write_s(launch: Callable[[int], AbstractContextManager[Broker]]) -> float:
    """It includes setting up the folder, creating a topic and starting the producer."""
    began_s = time.time()
    with launch(1) as broker, broker.topic(1) as topic:
        return finish(start(ONE_RECORD, topic)).checked().first_ack_s - began_s


def measure(stage: Stage) -> Report:
    samples = Samples()
    for _ in range(stage.rounds):
        samples.add(WEIRLOG, start=first_write_s(brokers.weirlog))
        if stage.with_kafka:
            samples.add(KAFKA, start=first_write_s(brokers.apache_kafka))
        note("started each")
    ours_s, theirs_s = samples.median(WEIRLOG, "start"), samples.median(KAFKA, "start")
    ratio = judged(times(theirs_s / ours_s), theirs_s / ours_s >= 20)
    row = [figure(ours_s, " s"), figure(theirs_s, " s"), ratio]
    return Report({"starting": table([WEIRLOG, KAFKA, "Sooner by"], [row])})
