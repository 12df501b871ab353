//! The JSON Schema of pipeline files. The settings and the bundled plugins in it are this program's own.

use serde_json::{Map, Value, json};
use weirlog_abi::Kind;
use weirlog_cluster::MAX_TOPIC_NAME_BYTES;
use weirlog_cluster::settings::{Setting, Type};
use weirlog_pipeline::file::BUILTIN_PREFIX;

pub fn schema() -> Value {
    let pattern = format!("^[A-Za-z0-9._-]{{1,{MAX_TOPIC_NAME_BYTES}}}$");
    let topic_name = json!({ "type": "string", "pattern": pattern });
    let dead_letter = json!({ "topics": {
        "description": "The dead-letter topics. The first is used unless the plugin picks another. Default: NAME.dlq",
        "type": "array", "items": topic_name, "minItems": 1, "uniqueItems": true,
    }});
    let dedup = json!({
        "window": time("How long an id is remembered", "24h"),
        "scope": {
            "description": "With \"topic\" the broker places records so that copies meet. With \"partition\" they stay where the client put them",
            "enum": ["topic", "partition"], "default": "topic",
        },
    });
    let topic = json!({
        "partitions": whole("How many partitions. It can grow, and cannot shrink", 1),
        "replication_factor": whole("How many nodes hold each partition. Default: 3, or as many as there are", 1),
        "fsync": {
            "description": "Whether a write waits for a sync before it counts, or is synced soon after",
            "enum": ["always", "interval"],
        },
        "config": settings(),
        "dead_letter": stage("Accepts, drops or rejects each record", Kind::DeadLetter, dead_letter),
        "dedup": stage("Gives each record an id, by which its copies are caught", Kind::Dedup, dedup),
        "partitioner": stage("Gives each record a partition", Kind::Partitioner, json!({})),
        "retention": cleaner("Names where each partition's log starts. The topic must state retention.ms", Kind::Retention),
        "compaction": cleaner("Takes the place of compaction by key. The topic must state cleanup.policy", Kind::Compaction),
        "rollback": rollback(),
    });
    let topics = json!({
        "description": "The topics, by name. A name with a dot needs quotes",
        "type": "object", "minProperties": 1, "propertyNames": topic_name,
        "additionalProperties": table("A topic and its pipeline", &[], topic),
    });
    let mut root = table("A Weirlog pipeline file", &["topics"], json!({ "topics": topics }));
    root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    root
}

fn table(description: &str, required: &[&str], properties: Value) -> Value {
    let mut table = json!({
        "description": description, "type": "object", "properties": properties, "additionalProperties": false,
    });
    if !required.is_empty() {
        table["required"] = required.into();
    }
    table
}

fn whole(description: &str, minimum: u64) -> Value {
    json!({ "description": description, "type": "integer", "minimum": minimum })
}

fn time(description: &str, default: &str) -> Value {
    json!({ "description": format!("{description}, as in \"90s\", \"24h\" or \"7 days\""), "type": "string", "default": default })
}

fn stage(description: &str, kind: Kind, mut keys: Value) -> Value {
    let builtins = weirlog_plugins::ALL.iter().filter(|builtin| builtin.kind == kind);
    let builtins: Vec<_> =
        builtins.map(|builtin| format!("{BUILTIN_PREFIX}{}", builtin.name)).collect();
    keys["plugin"] = json!({
        "description": "A bundled plugin, or the path of a module, relative to this file",
        "type": "string",
        "anyOf": [{ "enum": builtins }, { "not": { "pattern": format!("^{BUILTIN_PREFIX}") } }],
    });
    keys["config"] = json!({
        "description": "Given to the plugin. A key x_file is read from that path and passed as x",
        "type": "object",
    });
    keys["on_error"] = json!({
        "description": "What happens to a record on which the plugin faults",
        "enum": ["dead-letter", "pass", "retry"], "default": "dead-letter",
    });
    let limits = json!({
        "memory": { "description": "The most memory for an instance, as in \"64MiB\"", "type": ["string", "integer"] },
        "fuel_per_call": whole("The fuel that every call gets", 0),
        "fuel_per_record": whole("The fuel that each record adds", 0),
        "fuel_per_byte": whole("The fuel that each byte of input adds", 0),
    });
    keys["limits"] = table("What the plugin may use", &[], limits);
    table(description, &["plugin"], keys)
}

fn cleaner(description: &str, kind: Kind) -> Value {
    let cap = json!({ "max_delete": {
        "description": "A pass that would delete more of a partition deletes nothing: a number of records, or a share as in \"25%\"",
        "type": ["integer", "string"], "pattern": "%\\s*$", "minimum": 0,
    }});
    let mut stage = stage(description, kind, cap);
    stage["properties"].as_object_mut().map(|keys| keys.remove("on_error"));
    stage
}

fn rollback() -> Value {
    let keys = json!({
        "fault_rate": {
            "description": "The share of records on which plugins may fault, as in \"1%\" or 0.01",
            "type": ["string", "number"], "pattern": "%\\s*$", "minimum": 0, "exclusiveMaximum": 1,
        },
        "within": time("For how long a new version is watched", "5m"),
        "min_records": whole("How many records it takes for the rate to count. Default: 100", 1),
    });
    table("Goes back to the version before if a new one faults too often", &["fault_rate"], keys)
}

fn settings() -> Value {
    let described = Setting::all().filter_map(|setting| {
        let types = match setting.kind() {
            Type::Boolean => json!(["boolean", "string"]),
            Type::Short | Type::Int | Type::Long => json!(["integer", "string"]),
            Type::Double => json!(["number", "string"]),
            Type::String | Type::List => json!("string"),
        };
        Some((
            setting.topic_name?.to_owned(),
            json!({ "description": setting.meaning, "type": types }),
        ))
    });
    // A name whose dots have no quotes around them arrives as nested tables.
    json!({
        "description": "Topic settings, under Kafka's names. Times and sizes may have units",
        "type": "object",
        "properties": described.collect::<Map<_, _>>(),
        "additionalProperties": { "type": "object" },
    })
}
