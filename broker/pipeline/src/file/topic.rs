//! Reads the `[topics.NAME]` tables.

use weirlog_abi::Kind;

use super::rollback::rollback;
use super::{Entry, Reader, nearest};
use crate::{PipelineSpec, TopicSpec, stage_name};

pub(super) const FSYNC_SETTING: &str = "weirlog.fsync";
const KEYS: &[&str] = &[
    "partitions",
    "replication_factor",
    "fsync",
    "config",
    "dead_letter",
    "dedup",
    "partitioner",
    "retention",
    "compaction",
    "rollback",
];
/// The settings that a topic with a stage may not leave to a default.
const STATED_BESIDE_STAGES: [(Kind, &str, &str); 2] = [
    (Kind::Retention, "retention.ms", "older records go whatever the plugin says, unless it is -1"),
    (
        Kind::Compaction,
        "cleanup.policy",
        "\"compact\" for a table, or \"delete\" if records expire too",
    ),
];

impl Reader<'_> {
    pub(super) fn root(&mut self, root: &Entry<'_>) {
        root.allow(&["topics"]);
        let topics = root.get("topics");
        if root.children().is_empty() {
            root.refuse("the file names no topic; begin one with a line such as [topics.orders]");
        }
        for topic in topics.iter().flat_map(Entry::table) {
            let spec = self.topic(&topic);
            self.found.topics.push(spec);
        }
    }

    fn topic(&mut self, topic: &Entry<'_>) -> TopicSpec {
        let name = topic.name();
        topic.check(self.catalog.check_topic_name(name));
        let is_stranger =
            |entry: &&Entry<'_>| !KEYS.contains(&entry.name()) || is_retention_setting(entry);
        for entry in topic.table().iter().filter(is_stranger) {
            self.refuse_stranger(name, entry);
        }

        let check = |name: &str, value: &str| self.catalog.check_setting(name, value);
        let mut settings = topic.get("config").map(|c| c.settings(&check)).unwrap_or_default();
        if let Some(fsync) = topic.get("fsync")
            && let Some(mode) = fsync.choice(&["always", "interval"].map(|mode| (mode, mode)))
            && settings.insert(FSYNC_SETTING.to_owned(), mode.to_owned()).is_some()
        {
            fsync.refuse(format!("`config` sets it too, as {FSYNC_SETTING:?}; remove one"));
        }
        let pipeline = self.pipeline(topic);
        let has = |kind| pipeline.as_ref().is_some_and(|pipeline| pipeline.cleaner(kind).is_some());
        for (kind, setting, advice) in STATED_BESIDE_STAGES {
            if let Some(table) = topic.get(stage_name(kind))
                && has(kind)
                && !settings.contains_key(setting)
            {
                table.refuse(format!("the topic's `config` must state {setting:?}: {advice}"));
            }
        }
        TopicSpec {
            name: name.to_owned(),
            partitions: topic.get("partitions").and_then(|count| count.integer(1..=i32::MAX)),
            replication_factor: (topic.get("replication_factor"))
                .and_then(|factor| factor.integer(1..=i16::MAX)),
            settings,
            pipeline,
        }
    }

    fn pipeline(&mut self, topic: &Entry<'_>) -> Option<PipelineSpec> {
        let (name, dead_letter) = (topic.name(), topic.get("dead_letter"));
        let mut pipeline = PipelineSpec {
            dead_letter: (dead_letter.as_ref())
                .and_then(|table| self.stage(name, Kind::DeadLetter, table, &["topics"])),
            dedup: topic.get("dedup").and_then(|table| self.dedup(name, &table)),
            partitioner: (topic.get("partitioner"))
                .and_then(|table| self.stage(name, Kind::Partitioner, &table, &[])),
            retention: (topic.get("retention").filter(|table| !is_retention_setting(table)))
                .and_then(|table| self.cleaner(name, Kind::Retention, &table)),
            compaction: (topic.get("compaction"))
                .and_then(|table| self.cleaner(name, Kind::Compaction, &table)),
            dead_letter_topics: Vec::new(),
            rollback: topic.get("rollback").and_then(|table| rollback(&table)),
        };
        pipeline.dead_letter_topics = match dead_letter.and_then(|table| table.get("topics")) {
            Some(listed) => self.dead_letter_topics(name, &listed)?,
            None => Vec::from_iter(pipeline.judges().then(|| format!("{name}.dlq"))),
        };
        let has_stage = pipeline.stages().next().is_some();
        let names_stage =
            ["dead_letter", "dedup", "partitioner"].iter().any(|s| topic.get(s).is_some());
        if let Some(table) = topic.get("rollback").filter(|_| !names_stage) {
            table
                .refuse("the topic has no stage on the produce path whose faults could be watched");
        }
        has_stage.then_some(pipeline)
    }

    fn dead_letter_topics(&self, source: &str, listed: &Entry<'_>) -> Option<Vec<String>> {
        let items = listed.items()?;
        if items.is_empty() {
            listed.refuse("dead letters need a topic; name one, or remove the key for the default");
        }
        let mut names = Vec::new();
        for item in items {
            let Some(name) = item.text().map(str::to_owned) else { continue };
            item.check(self.catalog.check_topic_name(&name));
            if name == source {
                item.refuse(format!("{name:?} cannot be its own dead-letter topic"));
            } else if names.contains(&name) {
                item.refuse(format!("{name:?} is listed twice"));
            }
            names.push(name);
        }
        Some(names)
    }

    /// Guesses what was meant by a key that a topic's table does not have.
    fn refuse_stranger(&self, topic: &str, entry: &Entry<'_>) {
        let name = entry.name();
        let (dotted_name, innermost) = follow_dots(entry);
        let is_stage = entry.get("plugin").is_some();
        let is_setting = innermost
            .children()
            .first()
            .is_some_and(|leaf| self.is_setting(&format!("{dotted_name}.{}", leaf.name()), leaf));
        if is_setting || self.is_setting(name, entry) {
            entry
                .refuse("this is one of Kafka's settings; move it into the topic's `config` table");
        } else if entry.is_table() && !is_stage && !resembles_a_table(name) {
            entry.refuse(format!(
                "unknown table; a topic name with a dot needs quotes, as in [topics.{:?}]",
                format!("{topic}.{dotted_name}")
            ));
        } else {
            entry.refuse_as_unknown(KEYS);
        }
    }

    fn is_setting(&self, name: &str, entry: &Entry<'_>) -> bool {
        !entry.is_table() && self.catalog.has_setting(name)
    }
}

fn resembles_a_table(name: &str) -> bool {
    nearest(name, KEYS.iter().copied().skip_while(|key| *key != "config")).is_some()
}

/// Whether it is `retention.ms` or `retention.bytes`, which read as a table of the stage's name.
fn is_retention_setting(entry: &Entry<'_>) -> bool {
    let has = |key| entry.get(key).is_some();
    entry.name() == "retention" && !has("plugin") && (has("ms") || has("bytes"))
}

/// Descends through tables that a dot made, and gives the name that they spell and the last of them.
fn follow_dots<'a>(entry: &Entry<'a>) -> (String, Entry<'a>) {
    let (mut name, mut entry) = (entry.name().to_owned(), entry.clone());
    let is_part = |inner: &Entry<'_>| {
        inner.is_table() && !KEYS.contains(&inner.name()) && inner.get("plugin").is_none()
    };
    while let Some(inner) = entry.children().into_iter().find(is_part) {
        name = format!("{name}.{}", inner.name());
        entry = inner;
    }
    (name, entry)
}
