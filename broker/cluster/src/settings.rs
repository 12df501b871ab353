//! The settings of topics and nodes, under Kafka's names. A value is checked when it is set, so
//! reading one cannot fail.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Settings by name, each as Kafka would write it.
pub type Settings = BTreeMap<String, String>;

const MIB: i64 = 1 << 20;
const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;

#[derive(Clone, Copy)]
enum Values {
    Between(i64, i64),
    Ratio,
    OneOf(&'static [&'static str]),
}
use Values::{Between, OneOf, Ratio};

const FLAG: Values = OneOf(&["true", "false"]);

/// A setting of topics. A node's default for it goes by another name, as in Kafka.
struct TopicSetting {
    name: &'static str,
    node_name: &'static str,
    values: Values,
}

const fn topic(name: &'static str, node_name: &'static str, values: Values) -> TopicSetting {
    TopicSetting { name, node_name, values }
}

const CLEANUP_POLICIES: Values = OneOf(&["delete", "compact", "compact,delete", "delete,compact"]);

const TOPIC_SETTINGS: &[TopicSetting] = &[
    topic("cleanup.policy", "log.cleanup.policy", CLEANUP_POLICIES),
    topic("compression.type", "compression.type", OneOf(&["producer"])),
    topic("delete.retention.ms", "log.cleaner.delete.retention.ms", Between(0, LONG)),
    topic("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", Between(1, LONG)),
    topic("max.message.bytes", "message.max.bytes", Between(0, INT)),
    topic("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", Between(0, LONG)),
    topic(
        "message.timestamp.before.max.ms",
        "log.message.timestamp.before.max.ms",
        Between(0, LONG),
    ),
    topic(
        "message.timestamp.type",
        "log.message.timestamp.type",
        OneOf(&["CreateTime", "LogAppendTime"]),
    ),
    topic("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", Ratio),
    topic("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", Between(0, LONG)),
    topic("min.insync.replicas", "min.insync.replicas", Between(1, INT)),
    topic("retention.bytes", "log.retention.bytes", Between(-1, LONG)),
    topic("retention.ms", "log.retention.ms", Between(-1, LONG)),
    topic("segment.bytes", "log.segment.bytes", Between(MIB, INT)),
    topic("segment.jitter.ms", "log.roll.jitter.ms", Between(0, LONG)),
    topic("segment.ms", "log.roll.ms", Between(1, LONG)),
    topic("unclean.leader.election.enable", "unclean.leader.election.enable", FLAG),
    topic(FSYNC, FSYNC, OneOf(&["always", "interval"])),
];

const NODE_SETTINGS: &[(&str, Values)] = &[
    ("auto.create.topics.enable", FLAG),
    ("auto.leader.rebalance.enable", FLAG),
    ("broker.session.timeout.ms", Between(1000, INT)),
    ("connections.max.idle.ms", Between(1, LONG)),
    ("default.replication.factor", Between(1, i16::MAX as i64)),
    ("fetch.max.bytes", Between(1024, 1024 * MIB)),
    ("leader.imbalance.check.interval.seconds", Between(1, INT)),
    ("max.connections", Between(1, INT)),
    ("num.partitions", Between(1, INT)),
    ("group.initial.rebalance.delay.ms", Between(0, INT)),
    ("group.max.session.timeout.ms", Between(1, INT)),
    ("group.max.size", Between(1, INT)),
    ("group.min.session.timeout.ms", Between(0, INT)),
    ("log.cleaner.backoff.ms", Between(1, INT)),
    ("log.cleaner.dedupe.buffer.size", Between(1024, LONG)),
    ("log.retention.check.interval.ms", Between(1, INT)),
    ("max.incremental.fetch.session.cache.slots", Between(0, INT)),
    ("offset.metadata.max.bytes", Between(0, INT)),
    ("offsets.commit.timeout.ms", Between(1, INT)),
    ("offsets.retention.check.interval.ms", Between(1, INT)),
    ("offsets.retention.minutes", Between(1, INT)),
    ("offsets.topic.num.partitions", Between(1, INT)),
    ("offsets.topic.replication.factor", Between(1, i16::MAX as i64)),
    ("offsets.topic.segment.bytes", Between(MIB, INT)),
    ("producer.id.expiration.ms", Between(1, LONG)),
    ("queued.max.request.bytes", Between(MIB, INT)),
    ("replica.lag.time.max.ms", Between(1, INT)),
    ("socket.request.max.bytes", Between(2 * MIB, INT)),
    ("weirlog.checkpoint.interval.ms", Between(1, INT)),
    ("weirlog.decompressed.max.bytes", Between(MIB, 1024 * MIB)),
    ("weirlog.dedup.memory.bytes", Between(MIB, LONG)),
    ("weirlog.fsync.interval.ms", Between(1, INT)),
    ("weirlog.outbox.max.bytes", Between(1, LONG)),
    ("weirlog.pushback.ms", Between(0, INT)),
];

/// The topic setting behind a pipeline file's `fsync` key.
pub const FSYNC: &str = "weirlog.fsync";

/// The controller and every replica must agree on these, so no node's default is read for them.
const AGREED: [&str; 2] = ["min.insync.replicas", "unclean.leader.election.enable"];

/// Copies into a topic's own settings the node's defaults for those that all nodes must agree on.
pub fn with_agreed_defaults(mut own: Settings, node: &Settings) -> Settings {
    for (name, value) in AGREED.iter().filter_map(|name| node.get_key_value(*name)) {
        own.entry(name.clone()).or_insert_with(|| value.clone());
    }
    own
}

/// Why a setting was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum SettingError {
    #[error("unknown setting {name:?}{}", nearest.as_ref().map(|n| format!("; did you mean {n:?}?")).unwrap_or_default())]
    Unknown { name: String, nearest: Option<String> },
    #[error("{name:?} cannot be {value:?}: it takes {expected}")]
    Invalid { name: String, value: String, expected: String },
}

/// Checks one setting of a topic.
pub fn check_topic_setting(name: &str, value: &str) -> Result<(), SettingError> {
    check(TOPIC_SETTINGS.iter().map(|setting| (setting.name, setting.values)), name, value)
}

/// Checks one setting of a node, which may be a default for topics.
pub fn check_node_setting(name: &str, value: &str) -> Result<(), SettingError> {
    let defaults = TOPIC_SETTINGS.iter().map(|setting| (setting.node_name, setting.values));
    check(NODE_SETTINGS.iter().copied().chain(defaults), name, value)
}

fn check(
    known: impl Iterator<Item = (&'static str, Values)> + Clone,
    name: &str,
    value: &str,
) -> Result<(), SettingError> {
    let quoted = |text: &str| text.chars().take(200).collect::<String>();
    let Some((_, values)) = known.clone().find(|(candidate, _)| *candidate == name) else {
        let name = quoted(name);
        let nearest = known
            .map(|(candidate, _)| (strsim::damerau_levenshtein(candidate, &name), candidate))
            .min();
        let nearest = nearest
            .filter(|(distance, _)| distance * 2 <= name.len())
            .map(|(_, nearest)| nearest.to_owned());
        return Err(SettingError::Unknown { name, nearest });
    };
    let expected = match values {
        Between(least, most)
            if value.parse().is_ok_and(|number: i64| (least..=most).contains(&number)) =>
        {
            return Ok(());
        }
        OneOf(words) if words.contains(&value) => return Ok(()),
        Ratio if value.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio)) => {
            return Ok(());
        }
        Ratio => "a number from 0 to 1".to_owned(),
        Between(least, LONG) => format!("a whole number from {least} up"),
        Between(least, most) => format!("a whole number from {least} to {most}"),
        OneOf(words) => {
            words.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(" or ")
        }
    };
    Err(SettingError::Invalid { name: name.to_owned(), value: quoted(value), expected })
}

fn parsed<T: std::str::FromStr>(value: Option<&String>) -> Option<T> {
    value?.parse().ok()
}

/// When a replica reports an offset as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fsync {
    /// After a group commit has put it on disk.
    Always,
    /// At once. It reaches disk within `weirlog.fsync.interval.ms`.
    Interval,
}

/// What is in force for a topic: its own settings, else the node's, else the defaults.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each field is the setting of the same name")]
pub struct TopicConfig {
    /// Whether `cleanup.policy` has `compact`.
    pub compacted: bool,
    /// Whether `cleanup.policy` has `delete`.
    pub deletes: bool,
    pub delete_retention_ms: i64,
    /// Whether `message.timestamp.type` is `LogAppendTime`.
    pub log_append_time: bool,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    pub min_compaction_lag_ms: i64,
    pub retention_bytes: Option<u64>,
    pub retention_ms: Option<u64>,
    pub segment_jitter_ms: i64,
    pub fsync: Fsync,
    pub max_message_bytes: usize,
    pub min_insync_replicas: usize,
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub timestamp_before_max_ms: i64,
    pub unclean_leader_election: bool,
}

impl TopicConfig {
    /// Resolves a topic's settings. With fewer than three replicas, safety has to come from the disk.
    pub fn resolve(own: &Settings, node: &Settings, replication_factor: usize) -> TopicConfig {
        let get = |name: &str| {
            let setting = TOPIC_SETTINGS.iter().find(|setting| setting.name == name)?;
            own.get(name)
                .or_else(|| node.get(setting.node_name).filter(|_| !AGREED.contains(&name)))
        };
        let replicated = replication_factor >= 3;
        let interval = get(FSYNC).map_or(replicated, |mode| mode == "interval");
        let min_insync_replicas: usize =
            parsed(get("min.insync.replicas")).unwrap_or(if replicated { 2 } else { 1 });
        TopicConfig {
            compacted: get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            deletes: get("cleanup.policy").is_none_or(|policy| policy.contains("delete")),
            delete_retention_ms: parsed(get("delete.retention.ms")).unwrap_or(24 * 60 * 60 * 1000),
            log_append_time: get("message.timestamp.type")
                .is_some_and(|kind| kind == "LogAppendTime"),
            max_compaction_lag_ms: parsed(get("max.compaction.lag.ms")).unwrap_or(LONG),
            min_cleanable_dirty_ratio: parsed(get("min.cleanable.dirty.ratio")).unwrap_or(0.5),
            min_compaction_lag_ms: parsed(get("min.compaction.lag.ms")).unwrap_or(0),
            retention_bytes: u64::try_from(parsed(get("retention.bytes")).unwrap_or(-1_i64)).ok(),
            retention_ms: u64::try_from(
                parsed(get("retention.ms")).unwrap_or(7 * 24 * 60 * 60 * 1000_i64),
            )
            .ok(),
            segment_jitter_ms: parsed(get("segment.jitter.ms")).unwrap_or(0),
            fsync: if interval { Fsync::Interval } else { Fsync::Always },
            max_message_bytes: parsed(get("max.message.bytes")).unwrap_or(1_048_588),
            // Kafka 4 also asks for no more replicas than there are.
            min_insync_replicas: min_insync_replicas.min(replication_factor),
            segment_bytes: parsed(get("segment.bytes")).unwrap_or(1 << 30),
            segment_ms: parsed(get("segment.ms")).unwrap_or(7 * 24 * 60 * 60 * 1000),
            unclean_leader_election: parsed(get("unclean.leader.election.enable")).unwrap_or(false),
            timestamp_after_max_ms: parsed(get("message.timestamp.after.max.ms"))
                .unwrap_or(60 * 60 * 1000),
            timestamp_before_max_ms: parsed(get("message.timestamp.before.max.ms")).unwrap_or(LONG),
        }
    }
}

/// What is in force for a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each field is the setting of the same name")]
pub struct NodeConfig {
    pub auto_create_topics: bool,
    pub auto_leader_rebalance: bool,
    pub broker_session_timeout_ms: u64,
    pub checkpoint_interval_ms: u64,
    pub connections_max_idle_ms: u64,
    pub decompressed_max_bytes: usize,
    pub dedup_memory_bytes: u64,
    pub default_replication_factor: Option<i16>,
    pub fetch_max_bytes: usize,
    pub fsync_interval_ms: u64,
    pub leader_imbalance_check_interval_seconds: u64,
    pub max_connections: usize,
    pub num_partitions: i32,
    pub group_initial_rebalance_delay_ms: u64,
    pub group_max_session_timeout_ms: u64,
    pub group_max_size: usize,
    pub group_min_session_timeout_ms: u64,
    pub cleaner_backoff_ms: u64,
    pub cleaner_buffer_bytes: usize,
    pub retention_check_interval_ms: u64,
    pub fetch_session_slots: usize,
    pub offset_metadata_max_bytes: usize,
    pub offsets_commit_timeout_ms: u64,
    pub offsets_retention_check_interval_ms: u64,
    pub offsets_retention_minutes: u64,
    pub offsets_topic_num_partitions: i32,
    pub offsets_topic_replication_factor: Option<i16>,
    pub offsets_topic_segment_bytes: u64,
    pub outbox_max_bytes: u64,
    pub producer_id_expiration_ms: i64,
    pub pushback_ms: u64,
    pub queued_max_request_bytes: usize,
    pub replica_lag_time_max_ms: u64,
    pub socket_request_max_bytes: usize,
}

impl NodeConfig {
    /// Checks and resolves a node's settings.
    pub fn resolve(node: &Settings) -> Result<NodeConfig, SettingError> {
        node.iter().try_for_each(|(name, value)| check_node_setting(name, value))?;
        Ok(NodeConfig {
            auto_create_topics: parsed(node.get("auto.create.topics.enable")).unwrap_or(true),
            auto_leader_rebalance: parsed(node.get("auto.leader.rebalance.enable")).unwrap_or(true),
            broker_session_timeout_ms: parsed(node.get("broker.session.timeout.ms"))
                .unwrap_or(4000),
            checkpoint_interval_ms: parsed(node.get("weirlog.checkpoint.interval.ms"))
                .unwrap_or(30_000),
            connections_max_idle_ms: parsed(node.get("connections.max.idle.ms")).unwrap_or(600_000),
            decompressed_max_bytes: parsed(node.get("weirlog.decompressed.max.bytes"))
                .unwrap_or(32 << 20),
            dedup_memory_bytes: parsed(node.get("weirlog.dedup.memory.bytes")).unwrap_or(1 << 30),
            default_replication_factor: parsed(node.get("default.replication.factor")),
            fetch_max_bytes: parsed(node.get("fetch.max.bytes")).unwrap_or(55 << 20),
            fsync_interval_ms: parsed(node.get("weirlog.fsync.interval.ms")).unwrap_or(1000),
            leader_imbalance_check_interval_seconds: parsed(
                node.get("leader.imbalance.check.interval.seconds"),
            )
            .unwrap_or(30),
            max_connections: parsed(node.get("max.connections")).unwrap_or(10_000),
            num_partitions: parsed(node.get("num.partitions")).unwrap_or(1),
            group_initial_rebalance_delay_ms: parsed(node.get("group.initial.rebalance.delay.ms"))
                .unwrap_or(3000),
            group_max_session_timeout_ms: parsed(node.get("group.max.session.timeout.ms"))
                .unwrap_or(1_800_000),
            group_max_size: parsed(node.get("group.max.size")).unwrap_or(INT as usize),
            group_min_session_timeout_ms: parsed(node.get("group.min.session.timeout.ms"))
                .unwrap_or(6000),
            cleaner_backoff_ms: parsed(node.get("log.cleaner.backoff.ms")).unwrap_or(15_000),
            cleaner_buffer_bytes: parsed(node.get("log.cleaner.dedupe.buffer.size"))
                .unwrap_or(128 << 20),
            retention_check_interval_ms: parsed(node.get("log.retention.check.interval.ms"))
                .unwrap_or(300_000),
            fetch_session_slots: parsed(node.get("max.incremental.fetch.session.cache.slots"))
                .unwrap_or(1000),
            offset_metadata_max_bytes: parsed(node.get("offset.metadata.max.bytes"))
                .unwrap_or(4096),
            offsets_commit_timeout_ms: parsed(node.get("offsets.commit.timeout.ms"))
                .unwrap_or(5000),
            offsets_retention_check_interval_ms: parsed(
                node.get("offsets.retention.check.interval.ms"),
            )
            .unwrap_or(600_000),
            offsets_retention_minutes: parsed(node.get("offsets.retention.minutes"))
                .unwrap_or(10_080),
            offsets_topic_num_partitions: parsed(node.get("offsets.topic.num.partitions"))
                .unwrap_or(50),
            offsets_topic_replication_factor: parsed(node.get("offsets.topic.replication.factor")),
            offsets_topic_segment_bytes: parsed(node.get("offsets.topic.segment.bytes"))
                .unwrap_or(100 << 20),
            outbox_max_bytes: parsed(node.get("weirlog.outbox.max.bytes")).unwrap_or(64 << 20),
            producer_id_expiration_ms: parsed(node.get("producer.id.expiration.ms"))
                .unwrap_or(24 * 60 * 60 * 1000),
            pushback_ms: parsed(node.get("weirlog.pushback.ms")).unwrap_or(5000),
            queued_max_request_bytes: parsed(node.get("queued.max.request.bytes"))
                .unwrap_or(512 << 20),
            replica_lag_time_max_ms: parsed(node.get("replica.lag.time.max.ms")).unwrap_or(10_000),
            socket_request_max_bytes: parsed(node.get("socket.request.max.bytes"))
                .unwrap_or(100 << 20),
        })
    }
}
