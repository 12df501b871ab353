//! Every setting, with what it takes, its default and its meaning. Nothing else states these.

use super::Fallback::{self, ByReplicas, Is, Unset};
use super::values::Values::{
    AnyOf, Between, Flag, Int, Long, OneOf, PositiveOrNone, Rate, Ratio, Replicas, Short, Span,
};
use super::{SASL_MECHANISMS, Setting};

const MIB: i64 = 1 << 20;
const MINUTE_MS: i64 = 60 * 1000;
const HOUR_MS: i64 = 60 * MINUTE_MS;
const NO_LIMIT: Fallback = Is("9223372036854775807");

/// With fewer than three replicas, safety has to come from the disk.
fn fsync(replicas: usize) -> String {
    if replicas >= 3 { "interval" } else { "always" }.to_owned()
}

fn min_insync_replicas(replicas: usize) -> String {
    if replicas >= 3 { "2" } else { "1" }.to_owned()
}

fn replicas(replicas: usize) -> String {
    replicas.to_string()
}

/// Topic settings of older Kafkas, which Kafka 4 refuses too.
pub(super) const REMOVED: [&str; 3] = [
    "message.downconversion.enable",
    "message.format.version",
    "message.timestamp.difference.max.ms",
];

/// Of two spellings of one setting, the earlier wins.
#[rustfmt::skip]
pub(super) static SETTINGS: &[Setting] = &[
    // Topics
    Setting::topic("weirlog.fsync", OneOf(&["always", "interval"]), ByReplicas(fsync))
        .on_nodes("weirlog.fsync")
        .means("Whether a write waits for a sync before it counts (always), or is synced soon after (interval)"),
    Setting::topic("min.insync.replicas", Int(1), ByReplicas(min_insync_replicas))
        .on_nodes("min.insync.replicas").agreed()
        .means("How many replicas must be in sync for a write to commit. It is capped at the replication factor"),
    Setting::topic("unclean.leader.election.enable", Flag, Is("false"))
        .on_nodes("unclean.leader.election.enable").agreed()
        .means("Whether a replica that may lack committed records may lead"),
    Setting::topic("flush.messages", Long(1), NO_LIMIT)
        .on_nodes("log.flush.interval.messages")
        .means("Any limit has every write synced before it counts, as weirlog.fsync=always does"),
    Setting::topic("flush.ms", Long(0), NO_LIMIT)
        .on_nodes("log.flush.interval.ms")
        .means("A limit below weirlog.fsync.interval.ms has every write synced before it counts. The interval meets any other"),
    Setting::topic("max.message.bytes", Int(0), Is("1048588"))
        .on_nodes("message.max.bytes")
        .means("The largest batch, as sent"),
    Setting::topic("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), Is("CreateTime"))
        .on_nodes("log.message.timestamp.type")
        .means("Whether records keep the producer's time (CreateTime) or get the leader's (LogAppendTime)"),
    Setting::topic("message.timestamp.after.max.ms", Long(0), Is("3600000"))
        .on_nodes("log.message.timestamp.after.max.ms")
        .means("How far in the future a producer's time may be"),
    Setting::topic("message.timestamp.before.max.ms", Long(0), NO_LIMIT)
        .on_nodes("log.message.timestamp.before.max.ms")
        .means("How far in the past a producer's time may be"),
    Setting::topic("segment.bytes", Int(MIB), Is("1073741824"))
        .on_nodes("log.segment.bytes")
        .means("The size at which a segment rolls. At least 1 MiB"),
    Setting::topic("segment.ms", Long(1), Is("604800000"))
        .on_nodes("log.roll.ms")
        .means("The age at which a segment rolls"),
    Setting::topic("segment.jitter.ms", Long(0), Is("0"))
        .on_nodes("log.roll.jitter.ms")
        .means("The most that is taken off segment.ms, so that partitions do not all roll at once"),
    Setting::topic("cleanup.policy", AnyOf(&["compact", "delete"]), Is("delete"))
        .on_nodes("log.cleanup.policy")
        .means("A list: delete removes old segments, and compact keeps the last record of each key. An empty list keeps everything"),
    Setting::topic("retention.ms", Long(-1), Is("604800000"))
        .on_nodes("log.retention.ms")
        .means("Under delete, how old a segment's newest record may get. -1 is for ever"),
    Setting::topic("retention.bytes", Long(i64::MIN), Is("-1"))
        .on_nodes("log.retention.bytes")
        .means("Under delete, the size that a partition is cut back to. -1 is no limit"),
    Setting::topic("delete.retention.ms", Long(0), Is("86400000"))
        .on_nodes("log.cleaner.delete.retention.ms")
        .means("Under compact, how long a tombstone stays readable"),
    Setting::topic("min.compaction.lag.ms", Long(0), Is("0"))
        .on_nodes("log.cleaner.min.compaction.lag.ms")
        .means("How long a record is safe from compaction"),
    Setting::topic("max.compaction.lag.ms", Long(1), NO_LIMIT)
        .on_nodes("log.cleaner.max.compaction.lag.ms")
        .means("How long a record may wait for compaction"),
    Setting::topic("min.cleanable.dirty.ratio", Ratio, Is("0.5"))
        .on_nodes("log.cleaner.min.cleanable.ratio")
        .means("The share of a log that must be new for it to be compacted"),
    Setting::topic("leader.replication.throttled.replicas", Replicas, Is(""))
        .means("The leaders, as PARTITION:NODE or *, that send a move no faster than their leader.replication.throttled.rate"),
    Setting::topic("follower.replication.throttled.replicas", Replicas, Is(""))
        .means("The new replicas, as PARTITION:NODE or *, that get a move no faster than their follower.replication.throttled.rate"),
    Setting::topic("compression.type", OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]), Is("producer"))
        .on_nodes("compression.type").fixed()
        .means("Batches keep their producer's codec, so set compression.type on the producer"),
    Setting::topic("max.decompressed.message.bytes", Between(1, 2_147_483_639), Is("2147483639"))
        .on_nodes("max.decompressed.message.bytes").fixed()
        .means("The limit is the node's weirlog.decompressed.max.bytes, for a whole batch"),
    Setting::topic("remote.storage.enable", Flag, Is("false"))
        .fixed()
        .means("There is no tiered storage"),
    Setting::topic("errors.deadletterqueue.group.enable", Flag, Is("false"))
        .fixed()
        .means("There are no share groups"),
    Setting::topic("compression.gzip.level", PositiveOrNone(9), Is("-1"))
        .on_nodes("compression.gzip.level").ignored()
        .means("Batches keep their producer's codec"),
    Setting::topic("compression.lz4.level", Between(1, 17), Is("9"))
        .on_nodes("compression.lz4.level").ignored()
        .means("Batches keep their producer's codec"),
    Setting::topic("compression.zstd.level", Between(-131_072, 22), Is("3"))
        .on_nodes("compression.zstd.level").ignored()
        .means("Batches keep their producer's codec"),
    Setting::topic("file.delete.delay.ms", Long(0), Is("60000"))
        .on_nodes("log.segment.delete.delay.ms").ignored()
        .means("A file is removed at once, and reads that have begun still finish"),
    Setting::topic("index.interval.bytes", Int(0), Is("4096"))
        .on_nodes("log.index.interval.bytes").ignored()
        .means("An index has an entry every 4 KiB"),
    Setting::topic("segment.index.bytes", Int(4), Is("10485760"))
        .on_nodes("log.index.size.max.bytes").ignored()
        .means("An index grows with its segment, and never makes it roll"),
    Setting::topic("preallocate", Flag, Is("false"))
        .on_nodes("log.preallocate").ignored()
        .means("A segment's file grows as it is written"),
    Setting::topic("local.retention.bytes", Long(-2), Is("-2"))
        .on_nodes("log.local.retention.bytes").ignored()
        .means("There is no tiered storage"),
    Setting::topic("local.retention.ms", Long(-2), Is("-2"))
        .on_nodes("log.local.retention.ms").ignored()
        .means("There is no tiered storage"),
    Setting::topic("remote.copy.lag.bytes", Long(-1), Is("-1"))
        .on_nodes("log.remote.copy.lag.bytes").ignored()
        .means("There is no tiered storage"),
    Setting::topic("remote.copy.lag.ms", Long(-1), Is("0"))
        .on_nodes("log.remote.copy.lag.ms").ignored()
        .means("There is no tiered storage"),
    Setting::topic("remote.log.copy.disable", Flag, Is("false"))
        .ignored()
        .means("There is no tiered storage"),
    Setting::topic("remote.log.delete.on.disable", Flag, Is("false"))
        .ignored()
        .means("There is no tiered storage"),

    // New topics
    Setting::node("auto.create.topics.enable", Flag, Is("true"))
        .means("Whether a client's Metadata request may create a topic"),
    Setting::node("num.partitions", Int(1), Is("1"))
        .means("The partitions of a topic that states none"),
    Setting::node("default.replication.factor", Short(1), ByReplicas(replicas))
        .means("The replicas of a topic that states none"),

    // Replication
    Setting::node("node.id", Int(0), Unset)
        .means("Shows the node's id, which only --node-id sets"),
    Setting::node("broker.id", Int(0), Unset)
        .means("The older name of node.id"),
    Setting::node("broker.session.timeout.ms", Int(1000), Is("4000"))
        .means("How long a node may be silent before it is fenced"),
    Setting::node("replica.lag.time.max.ms", Span, Is("10000"))
        .means("How long a follower may be behind before it leaves the ISR"),
    Setting::node("auto.leader.rebalance.enable", Flag, Is("true"))
        .means("Whether leadership returns to each partition's first replica"),
    Setting::node("leader.imbalance.check.interval.seconds", Span, Is("30"))
        .means("How often leadership is returned"),
    Setting::node("leader.replication.throttled.rate", Long(0), Unset)
        .dynamic()
        .means("The bytes a second that a node sends for moves, as a leader that its topic lists"),
    Setting::node("follower.replication.throttled.rate", Long(0), Unset)
        .dynamic()
        .means("The bytes a second that a node is sent for moves, as a follower that its topic lists"),
    Setting::node("replica.alter.log.dirs.io.max.bytes.per.second", Long(0), Unset)
        .dynamic().ignored()
        .means("A node has one data folder, so nothing moves within it"),

    // Clients
    Setting::node("num.network.threads", Between(1, 1024), Unset)
        .means("How many threads serve clients and other nodes: by default, one for every two cores. Plugins and syncs have their own"),
    Setting::node("max.connections", Int(1), Is("10000"))
        .means("How many clients are served at once. Past it, one that has yet to log in or ask anything is closed, or else the new one waits"),
    Setting::node("max.connections.per.ip", Int(1), Is("2147483647"))
        .means("How many connections one address may have. Further ones are closed"),
    Setting::node("sasl.enabled.mechanisms", AnyOf(&SASL_MECHANISMS), Is("SCRAM-SHA-512,SCRAM-SHA-256,PLAIN"))
        .means("How Kafka clients may send a password"),
    Setting::node("quota.window.num", Between(1, 1000), Is("11"))
        .means("Over how many windows a client's rate is held to its quota"),
    Setting::node("quota.window.size.seconds", Between(1, 3600), Is("1"))
        .means("The length of each such window"),
    Setting::node("connections.max.idle.ms", Long(1), Is("600000"))
        .means("When a silent connection is closed"),
    Setting::node("socket.request.max.bytes", Int(2 * MIB), Is("104857600"))
        .means("The largest request. A larger one closes its connection"),
    Setting::node("queued.max.request.bytes", Int(MIB), Is("536870912"))
        .means("Memory for all requests over 16 KiB. Past it, the node stops reading them"),
    Setting::node("fetch.max.bytes", Between(1024, 1024 * MIB), Is("57671680"))
        .means("The largest fetch response"),
    Setting::node("max.incremental.fetch.session.cache.slots", Int(0), Is("1000"))
        .means("How many fetch sessions a node keeps. A client without one sends full fetches"),
    Setting::node("max.request.partition.size.limit", Int(1), Is("2000"))
        .means("The most partitions in one answer to DescribeTopicPartitions"),
    Setting::node("producer.id.expiration.ms", Long(1), Is("86400000"))
        .means("How long a partition remembers an idle producer"),
    Setting::node("weirlog.decompressed.max.bytes", Between(MIB, 1024 * MIB), Is("33554432"))
        .means("The largest batch, once decompressed"),
    Setting::node("weirlog.pushback.ms", Int(0), Is("5000"))
        .means("How long a batch is held before it is refused as retriable"),

    // Groups
    Setting::node("group.initial.rebalance.delay.ms", Int(0), Is("3000"))
        .means("How long an empty group waits for more members before it first assigns"),
    Setting::node("group.min.session.timeout.ms", Int(0), Is("6000"))
        .means("The shortest session timeout that a member may ask for"),
    Setting::node("group.max.session.timeout.ms", Int(1), Is("1800000"))
        .means("The longest session timeout that a member may ask for"),
    Setting::node("group.max.size", Int(1), Is("2147483647"))
        .means("The most members in a group"),
    Setting::node("offset.metadata.max.bytes", Int(0), Is("4096"))
        .means("The longest text that is committed with an offset"),
    Setting::node("offsets.commit.timeout.ms", Int(1), Is("5000"))
        .means("How long a commit waits for the replicas of __consumer_offsets"),
    Setting::node("offsets.retention.minutes", Int(1), Is("10080"))
        .means("How long offsets are kept once their group is empty, or no longer reads their topic"),
    Setting::node("offsets.retention.check.interval.ms", Span, Is("600000"))
        .means("How often offsets are checked for expiry"),
    Setting::node("offsets.topic.num.partitions", Int(1), Is("50"))
        .means("The partitions that __consumer_offsets is created with"),
    Setting::node("offsets.topic.replication.factor", Short(1), ByReplicas(replicas))
        .means("The replicas that __consumer_offsets is created with"),
    Setting::node("offsets.topic.segment.bytes", Int(MIB), Is("104857600"))
        .means("The segment.bytes that __consumer_offsets is created with"),
    Setting::node("weirlog.groups.memory.bytes", Long(1024), Is("536870912"))
        .means("Memory for a node's groups, members and offsets. Past it, new ones are refused as retriable"),

    // Transactions
    Setting::node("transaction.max.timeout.ms", Int(1), Is("900000"))
        .means("The longest transaction.timeout.ms that a producer may ask for"),
    Setting::node("transactional.id.expiration.ms", Int(1), Is("604800000"))
        .means("How long a transactional id is kept after its last transaction"),
    Setting::node("transaction.state.log.num.partitions", Int(1), Is("50"))
        .means("The partitions that __transaction_state is created with"),
    Setting::node("transaction.state.log.replication.factor", Short(1), ByReplicas(replicas))
        .means("The replicas that __transaction_state is created with"),
    Setting::node("transaction.state.log.min.isr", Int(1), ByReplicas(min_insync_replicas))
        .means("The min.insync.replicas that __transaction_state is created with"),
    Setting::node("transaction.state.log.segment.bytes", Int(MIB), Is("104857600"))
        .means("The segment.bytes that __transaction_state is created with"),
    Setting::node("transaction.abort.timed.out.transaction.cleanup.interval.ms", Int(1), Is("10000"))
        .ignored()
        .means("A transaction is aborted as soon as it times out"),
    Setting::node("transaction.remove.expired.transaction.cleanup.interval.ms", Int(1), Is("3600000"))
        .ignored()
        .means("A transactional id is removed as soon as it expires"),
    Setting::node("weirlog.transactions.memory.bytes", Long(1024), Is("268435456"))
        .means("Memory for a node's transactional ids. Past nine tenths of it, new ones are refused as retriable"),
    Setting::node("weirlog.transactions.held.max.bytes", Long(1), Is("268435456"))
        .means("Records that one partition's open transactions hold for other partitions. Past it, every transactional batch there is pushed back"),

    // Storage and cleaning
    Setting::node("log.retention.check.interval.ms", Span, Is("300000"))
        .means("How often retention looks for segments to delete"),
    Setting::node("log.cleaner.backoff.ms", Span, Is("15000"))
        .means("How often compaction looks for work"),
    Setting::node("log.cleaner.dedupe.buffer.size", Long(1024), Is("134217728"))
        .means("Memory for the keys of a compaction. More keys take more passes, or under a compaction stage a file"),
    Setting::node("log.cleaner.io.max.bytes.per.second", Rate, Is("1.7976931348623157E308"))
        .means("How fast a node's compaction may read and write, in all"),
    Setting::node("weirlog.fsync.interval.ms", Int(1), Is("1000"))
        .means("How often writes are synced under weirlog.fsync=interval"),
    Setting::node("weirlog.module.grace.ms", Int(1), Is("900000"))
        .means("How long a module that no kept version uses stays in the cluster. It must outlast an apply's compiling"),
    Setting::node("weirlog.checkpoint.interval.ms", Int(1), Is("30000"))
        .means("How often a partition that has changed is checkpointed. Delivered records leave the outbox's files then"),
    Setting::node("weirlog.scrub.interval.ms", Long(1), Is("86400000"))
        .means("How often a node reads all its partitions through, to find damage"),
    Setting::node("weirlog.scrub.max.bytes.per.second", Long(1), Is("33554432"))
        .means("How fast it does so"),
    Setting::node("weirlog.dedup.memory.bytes", Long(MIB), Is("1073741824"))
        .means("Memory for all the node's id windows. Past it, producers are pushed back"),
    Setting::node("weirlog.outbox.max.bytes", Long(1), Is("67108864"))
        .means("Undelivered records on one partition's disk. Past it, its producers are pushed back"),

    // Other units
    Setting::node("log.retention.minutes", PositiveOrNone(i32::MAX as i64), Unset)
        .spells("log.retention.ms", MINUTE_MS)
        .means("The same as log.retention.ms, which wins over it"),
    Setting::node("log.retention.hours", PositiveOrNone(i32::MAX as i64), Is("168"))
        .spells("log.retention.ms", HOUR_MS)
        .means("The same as log.retention.minutes, which wins over it"),
    Setting::node("log.roll.hours", Int(1), Is("168"))
        .spells("log.roll.ms", HOUR_MS)
        .means("The same as log.roll.ms, which wins over it"),
    Setting::node("log.roll.jitter.hours", Int(0), Is("0"))
        .spells("log.roll.jitter.ms", HOUR_MS)
        .means("The same as log.roll.jitter.ms, which wins over it"),
];
