//! A seeded simulation of a Weirlog cluster: the real partitions, logs, id windows, pipelines and
//! metadata rules, driven by one event loop in place of tokio, Raft and the network.
//!
//! A run depends on its seed alone. A broken guarantee is a panic. See docs/simulation.md.

mod cleaner;
mod controller;
mod coordinator;
mod copies;
mod disk;
mod events;
mod faults;
mod node;
mod oracle;
mod outcomes;
mod producer;
mod random;
mod reader;
mod replica;
mod traffic;
mod transactor;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use weirlog_cluster::settings::{FSYNC, Fsync, NodeConfig, Settings};
use weirlog_cluster::transactions::TRANSACTIONS_TOPIC;
use weirlog_cluster::{Assignment, Command, Layout};
use weirlog_records::{NodeId, PartitionId};

use controller::Quorum;
use events::Queue;
pub use faults::run;
use node::Node;
use oracle::Oracle;
use producer::Producer;
pub use random::Random;
pub use transactor::Ending;
use transactor::Transactor;
pub use workload::{DEAD_LETTERS, EVENTS, Kind, PLAIN, Record};

/// How long anything that is waited for may take, in simulated time.
const PATIENCE_MS: u64 = 60_000;

/// The shape of a cluster.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many nodes. They are numbered from zero, and each partition is on three.
    pub nodes: i32,
    /// The `fsync` mode of every topic.
    pub fsync: Fsync,
    /// The dedup window.
    pub window_ms: u64,
    /// The bound of each outbox.
    pub outbox_max_bytes: u64,
    /// Whether every topic but the dead letters is compacted.
    pub compacts: bool,
    /// Whether those topics then have retention and compaction stages, which swaps take away and put back.
    pub has_cleaners: bool,
    /// Whether it has a transaction coordinator, which starts on node 0.
    pub transacts: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            nodes: 3,
            fsync: Fsync::Interval,
            window_ms: 3_600_000,
            outbox_max_bytes: 1 << 20,
            compacts: false,
            has_cleaners: false,
            transacts: false,
        }
    }
}

macro_rules! marks {
    ($($name:ident),* $(,)?) => {
        /// A rare branch. Runs count them, so that a test can show that it reached what it is about.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[expect(missing_docs, reason = "each name says what happened")]
        pub enum Mark { $($name),* }

        impl Mark {
            /// Every one.
            pub const ALL: &[Mark] = &[$(Mark::$name),*];
        }
    };
}

marks! {
    BatchAcknowledged, BatchHeldBehindRefusal, CheckpointGivenUp, CheckpointWritten, CleanStop,
    CompactedRecordsCopied, DuplicateDropped, ElectionByReportedLogs, ElectionFromElr, IdsCopied,
    IsrChangeRefused, MoveFinished, OutboxFull, PipelineSwapped, PowerCutLostWrites,
    RedeliverySkipped, ReplicaFailed, RetryRecognisedAfterFailover, RetentionByStage,
    SegmentsRewritten, SieveWritten, SnapshotTaken, StageRemovedRecord,
    TombstonePurged, Truncation, WipedDisk, WriteFailed,

    AbortedIdStored, AbortedRecordSkipped, DecisionInherited, HeldRecordDelivered, IdContested,
    LateMarkerRefused, LateWriteRefused, TransactionAborted, TransactionCommitted,
    TransactionTimedOut, VoucherVoid,
}

/// What a run did.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// How often each rare branch ran.
    pub marks: BTreeMap<Mark, u64>,
    /// How many events there were.
    pub events: u64,
    /// Every fault, command, write and answer, with its time.
    pub trace: Vec<String>,
}

/// A cluster, its clients, and the checks on both.
pub struct Sim {
    options: Options,
    limits: NodeConfig,
    random: Random,
    now_ms: u64,
    queue: Queue,
    /// The directions in which nothing gets through.
    cuts: BTreeSet<(NodeId, NodeId)>,
    /// One message in this many is lost, as many are late, and as many come twice.
    mishap_odds: Option<u64>,
    stalls_fetches: bool,
    /// Whether leaders have stopped choosing what to compact.
    stops_cleaning: bool,
    held_compactions: BTreeSet<NodeId>,
    nodes: Vec<Node>,
    quorum: Quorum,
    producers: Vec<Producer>,
    transactors: Vec<Transactor>,
    /// How many the coordinators have been given.
    producer_ids: i64,
    oracle: Oracle,
    report: Report,
    prints_trace: bool,
}

impl Sim {
    /// Starts a cluster and creates its topics. Partition `i` of [`EVENTS`] is led by node `i`.
    pub fn new(seed: u64, options: Options) -> Sim {
        let settings = [
            ("broker.session.timeout.ms", 1000),
            ("replica.lag.time.max.ms", 1500),
            ("weirlog.checkpoint.interval.ms", 1500),
            ("weirlog.dedup.memory.bytes", 64 << 20),
            ("weirlog.outbox.max.bytes", options.outbox_max_bytes),
        ];
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_string()));
        let mut sim = Sim {
            options,
            limits: NodeConfig::resolve(&settings.into()).expect("the settings are valid"),
            random: Random(seed),
            now_ms: 0,
            queue: Queue::default(),
            cuts: BTreeSet::new(),
            mishap_odds: None,
            stalls_fetches: false,
            stops_cleaning: false,
            held_compactions: BTreeSet::new(),
            nodes: (0..options.nodes).map(|_| Node::default()).collect(),
            quorum: Quorum::default(),
            producers: Vec::new(),
            transactors: Vec::new(),
            producer_ids: 0,
            oracle: Oracle::default(),
            report: Report::default(),
            prints_trace: std::env::var_os("WEIRLOG_SIM_TRACE").is_some(),
        };
        sim.note(format_args!("{options:?}"));
        sim.control();
        sim.node_ids().for_each(|node| sim.start(node));
        sim.run_until("every node is active", |sim| sim.node_ids().all(|node| sim.is_active(node)));
        let topics = [(EVENTS, 0..3), (DEAD_LETTERS, 1..2), (PLAIN, 2..3)];
        let home = options.transacts.then_some((TRANSACTIONS_TOPIC, 0..1));
        for (name, leaders) in topics.into_iter().chain(home) {
            let replicas = |first| (first..first + 3).map(|n| NodeId(n % options.nodes)).collect();
            let (layout, settings) =
                (Layout::Manual(leaders.map(replicas).collect()), sim.topic_settings(name));
            sim.commit(Command::CreateTopic { name: name.to_owned(), layout, settings });
        }
        sim.swap_pipeline();
        // No node may see the topic without its pipeline: `apply` makes both in one command.
        sim.quorum.hide_all_but_latest();
        sim.settle();
        sim
    }

    /// Ends every fault, waits for the cluster to recover unaided, and makes the final checks.
    pub fn finish(mut self) -> Report {
        self.mishap_odds = None;
        self.heal();
        for node in self.node_ids() {
            self.node(node).disk.fail_nothing();
            self.start(node);
        }
        self.settle();
        self.finish_cleaning();
        self.check_the_end();
        self.node_ids().for_each(|node| self.kill(node));
        self.report
    }

    /// A partition of one of the topics.
    pub fn partition(&self, topic: &str, index: usize) -> PartitionId {
        let topic = self.quorum.latest().topic(topic).expect("the topic exists");
        topic.assignments().nth(index).expect("the partition exists").0
    }

    /// What the controller has decided for a partition.
    pub fn assignment(&self, id: PartitionId) -> &Assignment {
        self.quorum.latest().assignment(id).expect("the partition exists")
    }

    /// Whether the controller counts a node as alive.
    pub fn is_active(&self, node: NodeId) -> bool {
        self.quorum.latest().brokers().get(&node).is_some_and(|broker| broker.is_active())
    }

    /// How often a rare branch has run.
    pub fn count(&self, mark: Mark) -> u64 {
        self.report.marks.get(&mark).copied().unwrap_or(0)
    }

    /// The nodes.
    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.options.nodes).map(NodeId)
    }

    fn topic_settings(&self, topic: &str) -> Settings {
        let fsync = if self.options.fsync == Fsync::Always { "always" } else { "interval" };
        let mut settings = vec![(FSYNC, fsync), ("segment.ms", "3000")];
        let is_internal = topic == TRANSACTIONS_TOPIC;
        if is_internal || self.options.compacts && topic != DEAD_LETTERS {
            settings.extend([
                ("cleanup.policy", if is_internal { "compact" } else { "compact,delete" }),
                ("max.compaction.lag.ms", "700"),
                ("delete.retention.ms", "300"),
                ("retention.ms", "-1"),
            ]);
        }
        settings.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn mark(&mut self, mark: Mark) {
        *self.report.marks.entry(mark).or_default() += 1;
    }

    fn note(&mut self, what: fmt::Arguments<'_>) {
        let line = format!("{:>6} {what}", self.now_ms);
        if self.prints_trace {
            eprintln!("{line}");
        }
        self.report.trace.push(line);
    }
}

/// A partition in a trace: its topic's serial number, and its index.
fn short(id: PartitionId) -> String {
    format!("t{}p{}", id.topic.0[15], id.index)
}
