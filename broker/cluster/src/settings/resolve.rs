//! The settings that are in force, as typed fields.

use serde::{Deserialize, Serialize};

use super::layers::Layers;
use super::{
    Defaults, FSYNC, SASL_MECHANISMS, SettingError, Settings, check_node_settings, values,
};
use crate::access::Windows;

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
    /// Resolves a topic's settings.
    pub fn resolve<'a>(
        own: &'a Settings,
        defaults: impl Into<Defaults<'a>>,
        replication_factor: usize,
    ) -> TopicConfig {
        let defaults = defaults.into();
        let given = Layers { own: Some(own), defaults, replication_factor };
        let policy: String = given.get("cleanup.policy");
        let limit = |name| u64::try_from(given.get::<i64>(name)).ok();
        // Kafka's two ways to ask for syncs are met by syncing at least as often.
        let interval_ms: i64 = Layers { own: None, ..given }.get("weirlog.fsync.interval.ms");
        let syncs_always = given.get::<String>(FSYNC) == "always"
            || given.get::<i64>("flush.messages") < i64::MAX
            || given.get::<i64>("flush.ms") < interval_ms;
        TopicConfig {
            compacted: values::items(&policy).any(|item| item == "compact"),
            deletes: values::items(&policy).any(|item| item == "delete"),
            delete_retention_ms: given.get("delete.retention.ms"),
            log_append_time: given.get::<String>("message.timestamp.type") == "LogAppendTime",
            max_compaction_lag_ms: given.get("max.compaction.lag.ms"),
            min_cleanable_dirty_ratio: given.get("min.cleanable.dirty.ratio"),
            min_compaction_lag_ms: given.get("min.compaction.lag.ms"),
            retention_bytes: limit("retention.bytes"),
            retention_ms: limit("retention.ms"),
            segment_jitter_ms: given.get("segment.jitter.ms"),
            fsync: if syncs_always { Fsync::Always } else { Fsync::Interval },
            max_message_bytes: given.get("max.message.bytes"),
            min_insync_replicas: given.min_insync_replicas(),
            segment_bytes: given.get("segment.bytes"),
            segment_ms: given.get("segment.ms"),
            timestamp_after_max_ms: given.get("message.timestamp.after.max.ms"),
            timestamp_before_max_ms: given.get("message.timestamp.before.max.ms"),
            unclean_leader_election: given.allows_unclean_election(),
        }
    }
}

impl Layers<'_> {
    /// Kafka 4 also asks for no more replicas than there are.
    pub fn min_insync_replicas(&self) -> usize {
        self.get::<usize>("min.insync.replicas").min(self.replication_factor)
    }

    pub fn allows_unclean_election(&self) -> bool {
        self.get("unclean.leader.election.enable")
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
    pub module_grace_ms: u64,
    pub connections_max_idle_ms: u64,
    pub decompressed_max_bytes: usize,
    pub dedup_memory_bytes: u64,
    pub default_replication_factor: Option<i16>,
    pub fetch_max_bytes: usize,
    pub fsync_interval_ms: u64,
    pub leader_imbalance_check_interval_seconds: u64,
    pub max_connections: usize,
    pub max_connections_per_ip: usize,
    pub max_request_partitions: usize,
    pub network_threads: Option<usize>,
    pub num_partitions: i32,
    pub group_initial_rebalance_delay_ms: u64,
    pub group_max_session_timeout_ms: u64,
    pub group_max_size: usize,
    pub group_min_session_timeout_ms: u64,
    pub groups_memory_bytes: usize,
    pub cleaner_backoff_ms: u64,
    pub cleaner_buffer_bytes: usize,
    pub cleaner_bytes_per_second: u64,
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
    pub quota_windows: Windows,
    pub replica_lag_time_max_ms: u64,
    /// Which of [`SASL_MECHANISMS`] are enabled.
    pub sasl_mechanisms: [bool; 3],
    pub scrub_bytes_per_second: u64,
    pub scrub_interval_ms: u64,
    pub socket_request_max_bytes: usize,
    pub transaction_max_timeout_ms: i32,
    pub transactional_id_expiration_ms: i64,
    pub transactions_held_max_bytes: u64,
    pub transactions_memory_bytes: usize,
    pub transactions_topic_min_isr: Option<usize>,
    pub transactions_topic_num_partitions: i32,
    pub transactions_topic_replication_factor: Option<i16>,
    pub transactions_topic_segment_bytes: u64,
}

impl NodeConfig {
    /// Checks and resolves a node's settings.
    pub fn resolve(node: &Settings) -> Result<NodeConfig, SettingError> {
        check_node_settings(node)?;
        let given = Layers { own: None, defaults: node.into(), replication_factor: 1 };
        let mechanisms: String = given.get("sasl.enabled.mechanisms");
        Ok(NodeConfig {
            auto_create_topics: given.get("auto.create.topics.enable"),
            auto_leader_rebalance: given.get("auto.leader.rebalance.enable"),
            broker_session_timeout_ms: given.get("broker.session.timeout.ms"),
            checkpoint_interval_ms: given.get("weirlog.checkpoint.interval.ms"),
            module_grace_ms: given.get("weirlog.module.grace.ms"),
            connections_max_idle_ms: given.get("connections.max.idle.ms"),
            decompressed_max_bytes: given.get("weirlog.decompressed.max.bytes"),
            dedup_memory_bytes: given.get("weirlog.dedup.memory.bytes"),
            default_replication_factor: given.stated("default.replication.factor"),
            fetch_max_bytes: given.get("fetch.max.bytes"),
            fsync_interval_ms: given.get("weirlog.fsync.interval.ms"),
            leader_imbalance_check_interval_seconds: given
                .get("leader.imbalance.check.interval.seconds"),
            max_connections: given.get("max.connections"),
            max_connections_per_ip: given.get("max.connections.per.ip"),
            max_request_partitions: given.get("max.request.partition.size.limit"),
            network_threads: given.stated("num.network.threads"),
            num_partitions: given.get("num.partitions"),
            group_initial_rebalance_delay_ms: given.get("group.initial.rebalance.delay.ms"),
            group_max_session_timeout_ms: given.get("group.max.session.timeout.ms"),
            group_max_size: given.get("group.max.size"),
            group_min_session_timeout_ms: given.get("group.min.session.timeout.ms"),
            groups_memory_bytes: given.get("weirlog.groups.memory.bytes"),
            cleaner_backoff_ms: given.get("log.cleaner.backoff.ms"),
            cleaner_buffer_bytes: given.get("log.cleaner.dedupe.buffer.size"),
            cleaner_bytes_per_second: given.get::<f64>("log.cleaner.io.max.bytes.per.second")
                as u64,
            retention_check_interval_ms: given.get("log.retention.check.interval.ms"),
            fetch_session_slots: given.get("max.incremental.fetch.session.cache.slots"),
            offset_metadata_max_bytes: given.get("offset.metadata.max.bytes"),
            offsets_commit_timeout_ms: given.get("offsets.commit.timeout.ms"),
            offsets_retention_check_interval_ms: given.get("offsets.retention.check.interval.ms"),
            offsets_retention_minutes: given.get("offsets.retention.minutes"),
            offsets_topic_num_partitions: given.get("offsets.topic.num.partitions"),
            offsets_topic_replication_factor: given.stated("offsets.topic.replication.factor"),
            offsets_topic_segment_bytes: given.get("offsets.topic.segment.bytes"),
            outbox_max_bytes: given.get("weirlog.outbox.max.bytes"),
            producer_id_expiration_ms: given.get("producer.id.expiration.ms"),
            pushback_ms: given.get("weirlog.pushback.ms"),
            queued_max_request_bytes: given.get("queued.max.request.bytes"),
            quota_windows: Windows {
                count: given.get("quota.window.num"),
                size_ms: 1000 * given.get::<u64>("quota.window.size.seconds"),
            },
            replica_lag_time_max_ms: given.get("replica.lag.time.max.ms"),
            sasl_mechanisms: SASL_MECHANISMS
                .map(|it| values::items(&mechanisms).any(|own| own == it)),
            scrub_bytes_per_second: given.get("weirlog.scrub.max.bytes.per.second"),
            scrub_interval_ms: given.get("weirlog.scrub.interval.ms"),
            socket_request_max_bytes: given.get("socket.request.max.bytes"),
            transaction_max_timeout_ms: given.get("transaction.max.timeout.ms"),
            transactional_id_expiration_ms: given.get("transactional.id.expiration.ms"),
            transactions_held_max_bytes: given.get("weirlog.transactions.held.max.bytes"),
            transactions_memory_bytes: given.get("weirlog.transactions.memory.bytes"),
            transactions_topic_min_isr: given.stated("transaction.state.log.min.isr"),
            transactions_topic_num_partitions: given.get("transaction.state.log.num.partitions"),
            transactions_topic_replication_factor: given
                .stated("transaction.state.log.replication.factor"),
            transactions_topic_segment_bytes: given.get("transaction.state.log.segment.bytes"),
        })
    }
}
