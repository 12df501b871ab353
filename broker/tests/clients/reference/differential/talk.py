"""One conversation with one cluster, and the transcript of the answers that are to be compared."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from harness.waiting import PATIENCE_S

from .brokers import CLOSED, POLL_PAUSE_S, Brokers, Connection
from .normal_form import Facts, Normaliser
from .protocol import Message
from .requests import Request, Settings, Topic, create_topics, new_topic
from .scram import log_in

Condition = Callable[[Message], object]

CHANGING_METADATA = {
    *("AlterConfigs", "AlterPartitionReassignments", "CreatePartitions", "CreateTopics"),
    *("DeleteTopics", "ElectLeaders", "IncrementalAlterConfigs"),
    *("AlterClientQuotas", "AlterUserScramCredentials", "CreateAcls", "DeleteAcls"),
}


@dataclass(frozen=True)
class Answer:
    api: str
    version: int
    facts: Facts


class Talk(ExitStack):
    """`ask` and `hear` add to the transcript, under a label. `call` only sets the scene."""

    def __init__(self, brokers: Brokers, name: str, versions: Mapping[str, int]) -> None:
        super().__init__()
        # The same on both sides, and unlike that of any other talk: a prefix for what it creates.
        self.name = name
        self.transcript: dict[str, Answer] = {}
        self.brokers = brokers
        self._versions = versions
        self._is_unsettled = False
        self._user: str | None = None
        self._connections: dict[int, Connection] = {}
        self._normaliser = Normaliser(brokers.addresses, brokers.protocol.api_names)

    def version(self, api: str) -> int:
        return self._versions[api]

    def call(self, request: Request, node: int = 1, until: Condition | None = None) -> Message:
        """Repeats the request until its answer meets the condition."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            answer = self._exchange(request, node)
            if until is None or until(answer):
                return answer
            if time.monotonic() > deadline:
                raise TimeoutError(f"gave up repeating {request.api}, whose answer is {answer}")
            time.sleep(POLL_PAUSE_S)

    def ask(
        self, label: str, request: Request, node: int = 1, until: Condition | None = None
    ) -> Message:
        return self.note(label, request.api, self.call(request, node, until))

    def send(self, request: Request, node: int = 1) -> Connection:
        """Sends a request whose answer may be held, on a connection of its own."""
        self._settle_before(request)
        return self.connect(node).send(request, self.version(request.api))

    def hear(self, label: str, connection: Connection) -> Message:
        answer = connection.receive()
        self._record(label, connection.api, connection.version, answer)
        return answer

    def note(self, label: str, api: str, answer: Message) -> Message:
        """Adds what a conversation has picked out of an answer."""
        self._record(label, api, self.version(api), answer)
        return answer

    def topic(
        self,
        suffix: str = "",
        replicas: Sequence[Sequence[int]] = ((1,),),
        settings: Settings | None = None,
    ) -> Topic:
        request = create_topics(new_topic(self.name + suffix, replicas, settings))
        (created,) = self.brokers.call(request, 7)["Topics"]
        assert created["ErrorCode"] == 0, created
        self.brokers.settle()
        self._normaliser.alias(created["TopicId"])
        return Topic(created["Name"], created["TopicId"])

    def act_as(self, user: str | None) -> None:
        """Sends what follows as this user. With none, which is how it begins, it is a superuser."""
        self.brokers.settle()
        self._user, self._connections, self._is_unsettled = user, {}, False
        self._normaliser.addresses = self.brokers.sasl_addresses if user else self.brokers.addresses

    def name_member(self, member_id: str) -> None:
        """Gives it the next alias now, before it can turn up in a list that has no order."""
        self._normaliser.alias(member_id)

    def name_producer(self, producer_id: int, transactional_id: str) -> None:
        """From now on the transcript tells this producer from any other, its successors too."""
        names, name = self._normaliser.producers, f"id of {transactional_id}"
        while name in names.values():
            name = f"next {name}"
        names.setdefault(producer_id, name)

    def _record(self, label: str, api: str, version: int, answer: Message) -> None:
        assert label not in self.transcript, f"the label {label!r} is used twice"
        self.transcript[label] = Answer(
            api, version, self._normaliser.facts(api, answer, self.name)
        )

    def connect(self, node: int) -> Connection:
        if self._user is None:
            return self.enter_context(closing(self.brokers.connect(node)))
        connection = self.connect_to_log_in(node)
        assert log_in(connection, self._user, self.version("SaslAuthenticate"))["AuthBytes"]
        return connection

    def connect_to_log_in(self, node: int = 1) -> Connection:
        return self.enter_context(closing(self.brokers.connect_to_log_in(node)))

    def _exchange(self, request: Request, node: int) -> Message:
        self._settle_before(request)
        connection = self._connections.pop(node, None) or self.connect(node)
        with self.brokers.turn_for(request):
            answer = connection.send(request, self.version(request.api)).receive()
        if answer is not CLOSED:
            self._connections[node] = connection
        return answer

    def _settle_before(self, request: Request) -> None:
        """A run of changes is decided in one place, in order. Any other request awaits them."""
        is_change = request.api in CHANGING_METADATA
        if self._is_unsettled and not is_change and self._user is None:
            self.brokers.settle()
        self._is_unsettled = is_change
