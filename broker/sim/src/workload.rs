//! The records, and the native plugins that judge them. A record's value says what its fate must be,
//! and carries a serial number that no other record has, not even a resend of it.

use std::sync::Arc;

use weirlog_abi::Fields;
use weirlog_abi::host::{self, Call, Log, Retention, Verdict, Verdicts};
use weirlog_cluster::{Authorship, Cleaners, Command, PipelineRequest, TopicRequest};
use weirlog_pipeline::{
    CleanerSpec, DedupSpec, LimitsSpec, OnError, Pipeline, PipelineSpec, Policy, Scope, StageSpec,
};
use weirlog_records::{Body, Header, ModuleHash, PipelineVersion, encode_body};

use crate::Sim;

/// The topic with a pipeline. It has three partitions.
pub const EVENTS: &str = "events";
/// Its dead-letter topic.
pub const DEAD_LETTERS: &str = "events.dlq";
/// The topic without a pipeline.
pub const PLAIN: &str = "plain";

/// The wall clock when a run begins.
pub(crate) const EPOCH_MS: u64 = 1_700_000_000_000;

/// What the pipeline makes of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It is stored, unless one with its key is in the window.
    Identified,
    /// It has no id, so nothing but sequences and cursors keeps it from being stored twice.
    Anonymous,
    /// It is dead-lettered.
    Invalid,
    /// It is dropped.
    Noise,
}

/// A record to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// Its fate.
    pub kind: Kind,
    /// Its id. The pipeline moves it to the partition with this number, modulo their count.
    pub key: u32,
}

/// How many keys there are for compaction.
const TABLE_KEYS: u32 = 6;
/// How many records of each key the compaction stage keeps.
pub(crate) const KEPT_RANKS: usize = 2;

impl Record {
    /// The key by which it is compacted. It is not its id.
    pub(crate) fn table_key(self) -> u8 {
        (self.key % TABLE_KEYS) as u8
    }

    /// Its rank under the compaction stage, which drops it if it has none.
    pub(crate) fn rank(self) -> Option<i64> {
        (self.key % 13 != 12).then_some(i64::from(self.key % 5))
    }

    /// Its key, value and headers. With no pipeline to drop it, noise is a tombstone.
    pub(crate) fn body(self, serial: usize, is_plain: bool) -> Vec<u8> {
        let (mut body, encoded) = (Vec::new(), self.encode(serial));
        let value = (!is_plain || self.kind != Kind::Noise).then_some(&encoded[..]);
        let header = value.is_none().then_some(Header { key: b"record", value: Some(&encoded) });
        encode_body(&mut body, Some(&[self.table_key()]), value, header.into_iter());
        body
    }

    pub(crate) fn from_body(body: &Body<'_>) -> (Record, usize) {
        let encoded = body.value.or_else(|| body.headers().next()?.value);
        Record::decode(encoded.expect("a record says what it is"))
    }

    fn encode(self, serial: usize) -> Vec<u8> {
        [&[self.kind as u8][..], &self.key.to_be_bytes(), &(serial as u32).to_be_bytes()].concat()
    }

    fn decode(value: &[u8]) -> (Record, usize) {
        let number =
            |at| u32::from_be_bytes([value[at], value[at + 1], value[at + 2], value[at + 3]]);
        let kind =
            [Kind::Identified, Kind::Anonymous, Kind::Invalid, Kind::Noise][value[0] as usize];
        (Record { kind, key: number(1) }, number(5) as usize)
    }
}

struct StandIn;

impl Policy for StandIn {
    fn fields(&self) -> Fields {
        Fields::VALUE
    }

    fn call(&self, call: Call<'_>, records: &[host::Record<'_>], out: &mut Verdicts) {
        out.clear();
        for record in records {
            let Some((record, _)) = record.value.map(Record::decode) else {
                out.push(Verdict::Pass);
                continue;
            };
            let Record { kind, key } = record;
            let id = key.to_be_bytes();
            out.push(match (call, kind) {
                (Call::Validate, Kind::Invalid) => Verdict::Reject("invalid"),
                (Call::Validate, Kind::Noise) => Verdict::Drop,
                (Call::Identify, Kind::Identified) => Verdict::Id(&id),
                (Call::Place { partitions, .. }, _) => Verdict::Partition(key % partitions),
                (Call::Compact, _) => record.rank().map_or(Verdict::Drop, |rank| Verdict::Rank {
                    group: None,
                    rank,
                    keep: KEPT_RANKS as u32,
                }),
                _ => Verdict::Pass,
            });
        }
    }

    fn retain(&self, log: &Log<'_>) -> Retention {
        Retention::Start(log.groups[0].committed_offset.clamp(log.start_offset, log.end_offset))
    }
}

/// Every version gives the same verdicts, so that a record's fate is known whichever judges it.
pub(crate) fn pipeline(version: PipelineVersion, window_ms: u64) -> Pipeline {
    let stage = StageSpec {
        plugin: "stand-in".to_owned(),
        module: ModuleHash([0; 32]),
        config: String::new(),
        on_error: OnError::Retry,
        limits: LimitsSpec::default(),
    };
    let spec = PipelineSpec {
        dead_letter: Some(stage.clone()),
        dedup: Some(DedupSpec { stage: stage.clone(), window_ms, scope: Scope::Topic }),
        retention: Some(CleanerSpec { stage: stage.clone(), max_delete: None }),
        compaction: Some(CleanerSpec { stage: stage.clone(), max_delete: None }),
        partitioner: Some(stage),
        dead_letter_topics: vec![DEAD_LETTERS.to_owned()],
        rollback: None,
    };
    let pipeline = Pipeline::load(EVENTS, &spec, &[7; 16], |_, _| Ok(Arc::new(StandIn)));
    pipeline.expect("a stand-in loads").numbered(version, PipelineVersion(1))
}

impl Sim {
    /// Applies a new version of the pipeline.
    pub fn swap_pipeline(&mut self) {
        self.swap_cleaners(self.options.has_cleaners);
    }

    /// The same, with or without the retention and compaction stages. Those are on both topics.
    pub fn swap_cleaners(&mut self, has_cleaners: bool) {
        let cleaners = Cleaners { retention: has_cleaners, compaction: has_cleaners.then_some(1) };
        let request = |name: &str, dead_letter_topics: Vec<String>| TopicRequest {
            name: name.to_owned(),
            settings: self.topic_settings(name),
            pipeline: (has_cleaners || !dead_letter_topics.is_empty()).then(|| PipelineRequest {
                definition: self.quorum.images.len().to_string(),
                dead_letter_topics,
                cleaners,
                ..PipelineRequest::default()
            }),
            ..TopicRequest::default()
        };
        let topics =
            vec![request(EVENTS, vec![DEAD_LETTERS.to_owned()]), request(PLAIN, Vec::new())];
        self.commit(Command::Apply { topics, authorship: Authorship::default() })
            .expect("the pipelines are valid");
    }
}
