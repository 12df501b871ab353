"""Reading and changing the settings of topics and nodes."""

from ..batches import plain
from ..comparison import conversation
from ..requests import (
    APPEND,
    BROKER,
    DELETE,
    SUBTRACT,
    TOPIC,
    UNKNOWN,
    Request,
    Settings,
    alter_config,
    describe_configs,
    pairs,
    produce,
)
from ..talk import Talk

LOGGER, CLIENT_METRICS, GROUP = 8, 16, 32
CHANGED = ["cleanup.policy", "max.message.bytes", "retention.ms"]
VALUES = {
    "cleanup.policy": ["compact, delete", "delete,delete", "", "Compact", "shred"],
    "compression.type": ["producer", "gzip", "rar"],
    "delete.retention.ms": ["0", "-1"],
    "flush.messages": ["1", "0"],
    "leader.replication.throttled.replicas": ["0:1,1:2", "*", "", "0"],
    "max.compaction.lag.ms": ["1", "0"],
    "max.message.bytes": ["0", "-1", "2147483648"],
    "message.timestamp.type": ["LogAppendTime", "logappendtime"],
    "min.cleanable.dirty.ratio": ["1", "0.25", "1.1"],
    "min.insync.replicas": ["5", "0"],
    "preallocate": ["true", "1"],
    "retention.bytes": ["-1", "-2"],
    "retention.ms": ["-1", "-2", " 5 ", "+5", "1.5", "7d", ""],
    "segment.bytes": ["1048576", "1048575"],
    "segment.jitter.ms": ["0", "-1"],
    "segment.ms": ["1", "0"],
    "unclean.leader.election.enable": ["TRUE", "yes"],
}


def replace(name: str, settings: Settings, kind: int = TOPIC) -> Request:
    resource = {"ResourceType": kind, "ResourceName": name, "Configs": pairs(settings)}
    return Request("AlterConfigs", Resources=[resource])


def with_a_setting_twice(request: Request) -> Request:
    (resource,) = request.body["Resources"]
    return request.but(Resources=[resource | {"Configs": resource["Configs"] * 2}])


@conversation("DescribeConfigs")
def describing(talk: Talk) -> None:
    name = talk.topic(settings={"retention.ms": "1000000"}).name
    talk.ask("every topic setting", describe_configs(name, None))
    some = describe_configs(name, [*CHANGED, "no.such.setting"])
    talk.ask("some settings", some, node=2)
    talk.ask("with synonyms", some.but(IncludeSynonyms=True))
    talk.ask("with documentation", some.but(IncludeDocumentation=True))
    talk.ask("an unknown topic", describe_configs(UNKNOWN.name, None))
    talk.ask("an illegal name", describe_configs("a b", None))
    talk.ask("an unknown kind", describe_configs(name, None, kind=99))
    keys = ["node.id", "num.partitions", "message.max.bytes", "group.min.session.timeout.ms"]
    talk.ask("this node", describe_configs("1", keys, BROKER).but(IncludeSynonyms=True))
    talk.ask("another node", describe_configs("2", keys, BROKER))
    talk.ask("a node that is no number", describe_configs("one", keys, BROKER))
    talk.ask("all nodes", describe_configs("", keys, BROKER))


@conversation("AlterConfigs")
def replacing(talk: Talk) -> None:
    topic = talk.topic(settings={"retention.ms": "1000000"})
    request = replace(topic.name, {"max.message.bytes": "70"})
    talk.ask("only validating", request.but(ValidateOnly=True))
    talk.ask("an unknown setting", replace(topic.name, {"no.such.setting": "1"}))
    talk.ask("a bad value", replace(topic.name, {"retention.ms": "soon"}))
    talk.ask("a setting twice", with_a_setting_twice(request))
    talk.ask("an unknown topic", replace(UNKNOWN.name, {"retention.ms": "1"}))
    talk.ask("an unknown kind", replace(topic.name, {}, kind=99))
    talk.ask("a null value", replace(topic.name, {"retention.ms": None}))
    talk.ask("nothing has changed", describe_configs(topic.name, CHANGED))
    talk.ask("replacing", request, node=2)
    talk.ask("the rest is back to its default", describe_configs(topic.name, CHANGED))
    talk.ask("it takes effect", produce(topic, plain(2)))
    talk.ask("with nothing", replace(topic.name, {}))
    talk.ask("all is back to its default", describe_configs(topic.name, CHANGED))


@conversation("IncrementalAlterConfigs")
def changing(talk: Talk) -> None:
    name = talk.topic(settings={"retention.ms": "1000000"}).name
    request = alter_config(name, "max.message.bytes", "70")
    steps = {
        "only validating": request.but(ValidateOnly=True),
        "a topic twice": request.but(Resources=request.body["Resources"] * 2),
        "a setting twice": with_a_setting_twice(request),
        "setting": request,
        "setting null": alter_config(name, "retention.ms", None),
        "an unknown setting": alter_config(name, "no.such.setting", "1"),
        "an unknown operation": alter_config(name, "retention.ms", "1", 9),
        "appending to a default": alter_config(name, "cleanup.policy", "compact", APPEND),
        "appending again": alter_config(name, "cleanup.policy", "compact", APPEND),
        "appending a bad item": alter_config(name, "cleanup.policy", "shred", APPEND),
        "appending to a number": alter_config(name, "retention.ms", "1", APPEND),
        "subtracting": alter_config(name, "cleanup.policy", "delete", SUBTRACT),
        "subtracting again": alter_config(name, "cleanup.policy", "delete", SUBTRACT),
        "deleting": alter_config(name, "retention.ms", None, DELETE),
        "deleting again": alter_config(name, "retention.ms", None, DELETE),
        "deleting an unknown setting": alter_config(name, "no.such.setting", None, DELETE),
    }
    for label, step in steps.items():
        if talk.ask(label, step)["Responses"][0]["ErrorCode"] == 0:
            talk.ask(f"after {label}", describe_configs(name, CHANGED))
    talk.ask("an unknown topic", alter_config(UNKNOWN.name, "retention.ms", "1"))
    talk.ask("an unknown kind", alter_config(name, "retention.ms", "1", kind=99))


@conversation()
def values(talk: Talk) -> None:
    name = talk.topic().name
    for key, tried in VALUES.items():
        for value in tried:
            talk.ask(f"{key}={value}", alter_config(name, key, value).but(ValidateOnly=True))
    talk.call(replace(name, {key: VALUES[key][0] for key in VALUES if key != "flush.messages"}))
    talk.ask("as they are shown", describe_configs(name, list(VALUES)))


@conversation()
def changing_a_node(talk: Talk) -> None:
    rate = "leader.replication.throttled.rate"
    for node in ("1", ""):
        scope = f"node {node}" if node else "all nodes"
        talk.ask(f"a throttle on {scope}", alter_config(node, rate, "900000000", kind=BROKER))
        talk.ask(f"the throttle on {scope}", describe_configs(node, [rate], BROKER))
        talk.ask(f"lifting it from {scope}", alter_config(node, rate, None, DELETE, BROKER))
    changes = {
        "a bad throttle": alter_config("1", rate, "fast", kind=BROKER),
        "another node": alter_config("2", rate, "1", kind=BROKER),
        "a node that is no number": alter_config("one", rate, "1", kind=BROKER),
        "a setting that needs a restart": alter_config("1", "node.id", "7", kind=BROKER),
        "a limit": alter_config("1", "max.connections", "9000", kind=BROKER),
        "an unknown setting of a node": alter_config("1", "no.such.setting", "1", kind=BROKER),
        "a default for topics": alter_config("", "log.retention.ms", "1", kind=BROKER),
    }
    for label, change in changes.items():
        talk.ask(label, change.but(ValidateOnly=True))


@conversation()
def inheriting(talk: Talk) -> None:
    """Changes every topic for a moment, so it must have the cluster to itself: it has one round."""
    name, default = talk.topic().name, "log.cleanup.policy"
    shown = describe_configs(name, ["cleanup.policy"]).but(IncludeSynonyms=True)
    talk.ask("a default for the cluster", alter_config("", default, "compact", kind=BROKER))
    talk.ask("a topic inherits it", shown, node=3)
    talk.call(alter_config(name, "cleanup.policy", "compact", APPEND))
    talk.ask("appending to what is inherited", describe_configs(name, ["cleanup.policy"]))
    talk.ask("taking the default away", alter_config("", default, None, DELETE, BROKER))
    talk.brokers.settle()


@conversation()
def other_resources(talk: Talk) -> None:
    settings = {
        "client metrics": (CLIENT_METRICS, talk.name, "interval.ms", "1000"),
        "a group": (GROUP, talk.name, "consumer.session.timeout.ms", "50000"),
    }
    for label, (kind, name, key, value) in settings.items():
        change = alter_config(name, key, value, kind=kind).but(ValidateOnly=True)
        talk.ask(f"changing {label}", change)
        talk.ask(f"describing {label}", describe_configs(name, [key], kind))


@conversation("ListConfigResources")
def listing_resources(talk: Talk) -> None:
    name = talk.topic().name
    for kinds in ([], [TOPIC], [BROKER, LOGGER], [CLIENT_METRICS], [TOPIC, 99]):
        answer = talk.call(Request("ListConfigResources", ResourceTypes=kinds))
        found = [(it["ResourceName"], it.get("ResourceType")) for it in answer["ConfigResources"]]
        own = sorted(each for each in found if each[0] in (name, "1", "2", "3"))
        talk.note(f"kinds {kinds}", "ListConfigResources", answer | {"ConfigResources": str(own)})
