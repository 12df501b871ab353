"""Setting quotas, and for how long a client that is over one is slowed."""

from collections.abc import Mapping

from ..batches import Record, batch
from ..comparison import conversation
from ..requests import ALL, TOPIC, Request, acl, at, create_acls, fetch, produce
from ..scram import credential, enrol
from ..talk import Talk

EXACT, DEFAULT, ANY = range(3)


def alter(entity: Mapping[str, str | None], **rates: float | None) -> Request:
    parts = [{"EntityType": kind, "EntityName": name} for kind, name in entity.items()]
    ops = [{"Key": key, "Value": it or 0, "Remove": it is None} for key, it in rates.items()]
    return Request("AlterClientQuotas", Entries=[{"Entity": parts, "Ops": ops}])


@conversation("AlterClientQuotas", "DescribeClientQuotas")
def managing(talk: Talk) -> None:
    user = {"user": talk.name}

    def describe(*more: tuple[str, int], is_strict: bool = False) -> Request:
        named = [{"EntityType": "user", "MatchType": EXACT, "Match": talk.name}]
        others = [{"EntityType": kind, "MatchType": how, "Match": None} for kind, how in more]
        return Request("DescribeClientQuotas", Components=named + others, Strict=is_strict)

    talk.ask("a user's", alter(user, producer_byte_rate=1000, consumer_byte_rate=2000))
    talk.ask("with each client id", alter(user | {"client-id": None}, producer_byte_rate=3000))
    talk.ask("only checking", alter(user, producer_byte_rate=7).but(ValidateOnly=True))
    talk.ask("no entity", alter({}, producer_byte_rate=1))
    talk.ask("an unknown entity", alter({"team": "a"}, producer_byte_rate=1))
    talk.ask("an unknown quota", alter(user, records=1))
    for rate in (0, -1, 1.5):
        talk.ask(f"a rate of {rate}", alter(user, producer_byte_rate=rate))
    talk.ask("a share of time", alter({"user": f"{talk.name}-other"}, request_percentage=50))

    talk.ask("the user alone", describe(is_strict=True))
    talk.ask("with the default id", describe(("client-id", DEFAULT)))
    talk.ask("with any id", describe(("client-id", ANY)))
    talk.ask("a kind twice", describe(("user", ANY)))
    talk.ask("an unknown kind", describe(("team", ANY)))
    talk.ask("removing", alter(user, producer_byte_rate=None, consumer_byte_rate=None))
    talk.ask("what is left", describe())


@conversation("Produce 11-13", "Fetch 12-14")
def slowing(talk: Talk) -> None:
    topic, user = talk.topic(), talk.name
    talk.call(enrol(credential(user)))
    talk.call(create_acls(acl(user, TOPIC, topic.name, ALL)))
    talk.call(alter({"user": user}, producer_byte_rate=1000, consumer_byte_rate=1000))
    large = produce(topic, batch(*[Record(value=b"x" * 1000)] * 8))
    talk.ask("another user", large)
    talk.ask("another user again", large)

    talk.act_as(user)
    talk.ask("a burst", fetch(topic, at(0, PartitionMaxBytes=9000)))
    withheld = talk.call(fetch(topic, at(8)))
    talk.note(
        "a second burst", "Fetch", withheld | {"ThrottleTimeMs": withheld["ThrottleTimeMs"] > 0}
    )
    talk.act_as(user)
    # It is the first that is counted, so the time that has passed plays no part.
    talk.ask("far too much", produce(topic, batch(*[Record(value=b"x" * 1000)] * 25)))
