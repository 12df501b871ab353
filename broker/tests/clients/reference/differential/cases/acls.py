"""Creating, finding and deleting ACLs."""

from ..comparison import conversation
from ..protocol import Message
from ..requests import (
    CLUSTER,
    DENY,
    DESCRIBE,
    LITERAL,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    Request,
    acl,
    create_acls,
)
from ..talk import Talk

ANY, MATCH = 1, 2


@conversation("CreateAcls", "DescribeAcls", "DeleteAcls")
def managing(talk: Talk) -> None:
    user, topic = talk.name, f"{talk.name}-topic"

    def choose(**fields: object) -> Message:
        return {
            **dict.fromkeys(["ResourceTypeFilter", "PatternTypeFilter"], ANY),
            **dict.fromkeys(["Operation", "PermissionType"], ANY),
            **dict.fromkeys(["ResourceNameFilter", "HostFilter"]),
            "PrincipalFilter": f"User:{user}",
        } | fields

    def describe(**fields: object) -> Request:
        return Request("DescribeAcls", **choose(**fields))

    literal = acl(user, TOPIC, topic, READ)
    creation = create_acls(
        literal,
        acl(user, TOPIC, topic, WRITE, PermissionType=DENY, Host="10.0.0.1"),
        acl(user, TOPIC, talk.name, READ, ResourcePatternType=PREFIXED),
        acl(user, TOPIC, "*", DESCRIBE),
        acl(user, CLUSTER, "kafka-cluster", DESCRIBE),
    )
    talk.ask("several", creation)
    talk.ask("one again", create_acls(literal))
    flaws: dict[str, Message] = {
        "no name": {"ResourceName": ""},
        "any operation": {"Operation": ANY},
        "any resource": {"ResourceType": ANY},
        "a filter's pattern": {"ResourcePatternType": MATCH},
        "another cluster": {"ResourceType": CLUSTER},
        "no kind of principal": {"Principal": user},
        "another kind of principal": {"Principal": f"Group:{user}"},
        "a host's name": {"Principal": f"User:{user}-other", "Host": "example"},
    }
    for label, fields in flaws.items():
        talk.ask(label, create_acls(literal | fields))

    talk.ask("all of a user's", describe())
    talk.ask("by name", describe(ResourceNameFilter=topic))
    talk.ask(
        "those that bear on a name", describe(ResourceNameFilter=topic, PatternTypeFilter=MATCH)
    )
    talk.ask("by pattern", describe(PatternTypeFilter=LITERAL, ResourceTypeFilter=TOPIC))
    talk.ask("by host", describe(HostFilter="*", Operation=READ))
    talk.ask("denials", describe(PermissionType=DENY))
    talk.ask("none", describe(ResourceNameFilter="unknown"))

    filters = [choose(PermissionType=DENY), choose(ResourceNameFilter="unknown")]
    talk.ask("by two filters", Request("DeleteAcls", Filters=filters))
    talk.ask("what is left", describe())
    talk.ask("the rest", Request("DeleteAcls", Filters=[choose()]))
    talk.ask("nothing is left", describe())
