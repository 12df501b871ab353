//! A file's records as a plugin sees them. They are the same on every run, so verdicts can be kept.

use weirlog_abi::Kind;
use weirlog_abi::host::{Group, Log, Segment};
use weirlog_pipeline::{HeaderTable, mix};
use weirlog_records::{Body, Record, Timestamp};

use super::Args;
use crate::exit::usage;
use crate::input::{Input, Outgoing};
use crate::moment;

/// 2026-01-01T00:00:00Z.
const FIRST_TIMESTAMP: Timestamp = Timestamp(1_767_225_600_000);
const DAY_MS: i64 = 86_400_000;

/// How the records are made into a partition's log.
#[derive(clap::Args)]
#[command(next_help_heading = "For a retention plugin")]
pub struct LogArgs {
    /// A consumer group's committed offset. Repeat it for more groups
    #[arg(long = "group", value_name = "NAME=OFFSET", value_parser = group)]
    groups: Vec<(String, i64)>,
    /// Records in a segment [default: a tenth of them]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    segment_records: Option<u32>,
    /// The time [default: a day after the latest timestamp]
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    now: Option<Timestamp>,
}

fn group(text: &str) -> Result<(String, i64), String> {
    let parts = text.rsplit_once('=').and_then(|(name, offset)| {
        Some((name.to_owned(), offset.parse().ok().filter(|offset| *offset >= 0)?))
    });
    parts.ok_or(format!("{text:?} is not NAME=OFFSET, such as billing=6"))
}

pub struct Sample {
    records: Vec<Outgoing>,
}

/// What a plugin is asked about.
pub struct View<'a> {
    pub records: &'a [weirlog_abi::host::Record<'a>],
    pub log: Log<'a>,
}

impl Sample {
    pub fn read(args: &Args) -> anyhow::Result<Sample> {
        let input = Input {
            key_pointer: args.key_pointer.clone(),
            first_timestamp: Some(FIRST_TIMESTAMP),
            ..Input::named(&args.input, args.records)
        };
        let records = input.open()?.collect::<anyhow::Result<Vec<_>>>()?;
        if records.is_empty() {
            return Err(usage(format!("{input} has no record, so there is nothing to try")));
        }
        Ok(Sample { records })
    }

    /// The line of each record.
    pub fn lines(&self) -> impl Iterator<Item = u64> {
        self.records.iter().map(|record| record.line)
    }

    pub fn view<T>(&self, kind: Kind, args: &LogArgs, with: impl FnOnce(&View<'_>) -> T) -> T {
        let parsed: Vec<_> = (self.records.iter())
            .map(|Outgoing { timestamp, body, .. }| {
                let body = Body::parse(body).expect("the reader encodes a valid body");
                Record { offset_delta: 0, timestamp: *timestamp, body }
            })
            .collect();
        let headers = HeaderTable::new(&parsed);
        let offset = |index| if kind == Kind::Compaction { index as i64 } else { -1 };
        let records: Vec<_> = (0..parsed.len())
            .map(|index| headers.view(&parsed, index, offset(index), mix(index as u64)))
            .collect();

        let (segments, end_offset) = (&self.segments(args), records.len() as i64);
        let groups: Vec<_> = (args.groups.iter())
            .map(|(name, offset)| Group { name, committed_offset: end_offset.min(*offset) })
            .collect();
        let latest_ms = segments.last().map_or(0, |last| last.last_append_ms);
        let now_ms = args.now.map_or(latest_ms.saturating_add(DAY_MS), |now| now.0);
        let log = Log { now_ms, start_offset: 0, end_offset, segments, groups: &groups };
        with(&View { records: &records, log })
    }

    /// A record counts as appended at the latest timestamp so far.
    fn segments(&self, args: &LogArgs) -> Vec<Segment> {
        let length = args.segment_records.map_or(self.records.len().div_ceil(10), |n| n as usize);
        let mut clock_ms = 0;
        let segment = |(index, records): (usize, &[Outgoing])| {
            let times = || records.iter().map(|record| record.timestamp.0);
            let (first_append_ms, max_event_ms) =
                (records[0].timestamp.0.max(clock_ms), times().max().unwrap_or(-1));
            clock_ms = max_event_ms.max(clock_ms);
            Segment {
                first_offset: (index * length) as i64,
                last_offset: (index * length + records.len() - 1) as i64,
                size_bytes: records.iter().map(|record| record.body.len() as u64).sum(),
                min_event_ms: times().min().unwrap_or(-1),
                max_event_ms,
                first_append_ms,
                last_append_ms: clock_ms,
            }
        };
        self.records.chunks(length).enumerate().map(segment).collect()
    }
}
