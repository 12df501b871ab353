//! Between the broker's types and those of plugin.wit.

use weirlog_abi::{
    Fields, Kind,
    host::{Call, Log, Record},
    wire::{self, Span, Wire, tag},
};

use super::policy::{self as wit, Operation, Stage, Verdict};
use crate::{reply::Reply, request::wanted};

pub(super) fn kind(stage: Stage) -> Kind {
    match stage {
        Stage::Partitioner => Kind::Partitioner,
        Stage::Dedup => Kind::Dedup,
        Stage::DeadLetter => Kind::DeadLetter,
        Stage::Retention => Kind::Retention,
        Stage::Compaction => Kind::Compaction,
    }
}

fn stage(kind: Kind) -> Stage {
    match kind {
        Kind::Partitioner => Stage::Partitioner,
        Kind::Dedup => Stage::Dedup,
        Kind::DeadLetter => Stage::DeadLetter,
        Kind::Retention => Stage::Retention,
        Kind::Compaction => Stage::Compaction,
    }
}

pub(super) fn fields(given: wit::Fields) -> Fields {
    let all = [
        (wit::Fields::KEY, Fields::KEY),
        (wit::Fields::VALUE, Fields::VALUE),
        (wit::Fields::HEADERS, Fields::HEADERS),
    ];
    let named = all.into_iter().filter(|(flag, _)| given.contains(*flag));
    named.fold(Fields::NONE, |fields, (_, field)| fields | field)
}

pub(super) fn operation(call: Call<'_>, records: usize) -> Operation {
    match call {
        Call::Validate => Operation::Validate,
        Call::Identify => Operation::Identify,
        Call::Compact => Operation::Compact,
        Call::Place { partitions, chosen } => {
            Operation::Place(wit::Partitions { count: partitions, chosen })
        }
        Call::Route { topics, rejections } => Operation::Route(wit::Routes {
            topics: topics.iter().map(|&topic| topic.into()).collect(),
            rejections: (rejections[..records].iter())
                .map(|it| wit::Rejection { stage: stage(it.stage), reason: it.reason.into() })
                .collect(),
        }),
    }
}

pub(super) fn record(record: &Record<'_>, fields: Fields) -> wit::Record {
    let (key, value, headers) = wanted(record, fields);
    let headers =
        headers.iter().map(|it| wit::Header { key: it.key.into(), value: it.value.map(Vec::from) });
    wit::Record {
        key: key.map(Vec::from),
        value: value.map(Vec::from),
        headers: (headers.len() > 0).then(|| headers.collect()),
        timestamp_ms: record.timestamp_ms,
        offset: record.offset,
        seed: record.seed,
    }
}

pub(super) fn log(log: &Log<'_>) -> wit::Log {
    let segments = log.segments.iter().map(|it| wit::Segment {
        first_offset: it.first_offset,
        last_offset: it.last_offset,
        size_bytes: it.size_bytes,
        min_event_ms: it.min_event_ms,
        max_event_ms: it.max_event_ms,
        first_append_ms: it.first_append_ms,
        last_append_ms: it.last_append_ms,
    });
    let groups = (log.groups.iter())
        .map(|it| wit::Group { name: it.name.into(), committed_offset: it.committed_offset });
    wit::Log {
        now_ms: log.now_ms,
        start_offset: log.start_offset,
        end_offset: log.end_offset,
        segments: segments.collect(),
        groups: groups.collect(),
    }
}

/// A component's verdicts as a module's rows, and the memory that those point into.
#[derive(Default)]
pub(super) struct Answers {
    rows: Vec<u8>,
    memory: Vec<u8>,
}

impl Answers {
    pub fn lay_out(&mut self, verdicts: &[Verdict]) -> Reply<'_> {
        let Self { rows, memory } = self;
        rows.resize(verdicts.len() * wire::Verdict::SIZE, 0);
        // Address 0 means null.
        memory.resize(1, 0);
        let mut span = |bytes: &[u8]| {
            memory.extend_from_slice(bytes);
            Span { address: (memory.len() - bytes.len()) as u32, length: bytes.len() as u32 }
        };
        let null = Span::default();
        for (verdict, row) in verdicts.iter().zip(rows.chunks_exact_mut(wire::Verdict::SIZE)) {
            let (tag, number, bytes, wide) = match verdict {
                Verdict::Pass => (tag::PASS, 0, null, 0),
                Verdict::Drop => (tag::DROP, 0, null, 0),
                Verdict::Reject(reason) => (tag::REJECT, 0, span(reason.as_bytes()), 0),
                Verdict::Id(id) => (tag::ID, 0, span(id), 0),
                Verdict::Partition(partition) => (tag::PARTITION, *partition, null, 0),
                Verdict::Topic(topic) => (tag::TOPIC, *topic, null, 0),
                Verdict::Keep => (tag::KEEP, 0, null, 0),
                Verdict::Rank(wit::Rank { group, rank, keep }) => {
                    (tag::RANK, *keep, group.as_deref().map_or(null, &mut span), *rank)
                }
                Verdict::Start(offset) => (tag::START, 0, null, *offset),
            };
            wire::Verdict { tag, number, bytes, wide }.write(row);
        }
        Reply { memory, rows }
    }
}
