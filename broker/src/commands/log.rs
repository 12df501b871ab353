//! `weirlog log`: reads partitions' files without a broker, and changes nothing in them.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use serde::Serialize;
use serde_json::json;
use weirlog_log::disk::OsDisk;
use weirlog_log::inspect::{self, Report};
use weirlog_log::{Entry, Origin, Stretch};
use weirlog_records::{Batch, Marker, Offset, Record};

use crate::client::MAX_DECOMPRESSED_BYTES;
use crate::exit::usage;
use crate::input::whole_record;
use crate::terminal::{counted, escape, escape_bytes, note, output_error, progress, say, say_json};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print each write and its records
    Dump {
        /// A data folder, a partition's folder, or a segment's file
        path: PathBuf,
    },
    /// Check every write, and exit with status 1 if any is damaged
    Verify {
        /// A data folder, a partition's folder, or a segment's file
        path: PathBuf,
    },
}

pub fn run(Args { action }: Args, json: bool) -> anyhow::Result<()> {
    match action {
        Action::Dump { path } => dump(&partitions(&path)?, json),
        Action::Verify { path } => verify(&partitions(&path)?, json),
    }
}

fn partitions(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let found = path.metadata().map_err(|cause| usage(format!("cannot read {path:?}: {cause}")))?;
    let is_segment =
        found.is_file() && path.extension().is_some_and(|end| end == "log" || end == "journal");
    let partitions =
        if is_segment { vec![path.to_owned()] } else { inspect::partitions(&OsDisk, path) };
    if partitions.is_empty() {
        return Err(usage(format!(
            "{path:?} holds no partition; give a data folder, one of the folders in its logs/, or a .log file"
        )));
    }
    Ok(partitions)
}

/// What a walk over one partition found.
#[derive(Serialize)]
struct Finding {
    path: String,
    segments: usize,
    batches: u64,
    records: u64,
    end_offset: Offset,
    damage: Vec<String>,
    unfinished: Option<String>,
}

impl Finding {
    fn walk(
        path: &Path,
        visit: impl FnMut(&Entry, Option<&Batch<'_>>) -> ControlFlow<()>,
    ) -> Finding {
        let report = inspect::walk(Arc::new(OsDisk), path, visit)
            .unwrap_or_else(|error| Report { damage: vec![error], ..Report::default() });
        Finding {
            path: path.display().to_string(),
            segments: report.segments,
            batches: report.batches,
            records: report.records,
            end_offset: report.end,
            damage: report.damage.iter().map(ToString::to_string).collect(),
            unfinished: report.unfinished.map(|error| error.to_string()),
        }
    }

    fn troubles(&self) -> impl Iterator<Item = String> {
        let unfinished = self.unfinished.iter().map(|cause| {
            format!("  the last write is unfinished, as a crash or a running broker leaves it, and the next start cuts it: {cause}")
        });
        self.damage.iter().map(|damage| format!("  {damage}")).chain(unfinished)
    }

    fn describe(&self) -> String {
        let state = if self.damage.is_empty() { "ok" } else { "DAMAGED" };
        let (records, segments) =
            (counted(self.records, "record"), counted(self.segments as u64, "segment"));
        let headline = format!("{}: {state}, {records} in {segments}", self.path);
        [headline].into_iter().chain(self.troubles()).collect::<Vec<_>>().join("\n")
    }
}

fn verify(partitions: &[PathBuf], json: bool) -> anyhow::Result<()> {
    let bar = progress("Verifying", "records", None);
    let count = |_: &Entry, batch: Option<&Batch<'_>>| {
        bar.inc(batch.map_or(0, |batch| batch.header().record_count as u64));
        ControlFlow::Continue(())
    };
    let findings: Vec<_> = partitions.iter().map(|path| Finding::walk(path, count)).collect();
    bar.finish_and_clear();

    let damaged = findings.iter().filter(|finding| !finding.damage.is_empty()).count();
    let printed = if json {
        say_json(&json!({ "ok": damaged == 0, "partitions": findings }))
    } else {
        findings.iter().try_for_each(|finding| say(finding.describe()))
    };
    // Damage decides the status even if nobody read the report.
    check_undamaged(damaged, partitions.len()).and(printed)
}

fn check_undamaged(damaged: usize, partitions: usize) -> anyhow::Result<()> {
    ensure!(
        damaged == 0,
        "found damage in {damaged} of {}",
        counted(partitions as u64, "partition")
    );
    Ok(())
}

fn dump(partitions: &[PathBuf], json: bool) -> anyhow::Result<()> {
    let (mut out, mut scratch, mut damaged) = (BufWriter::new(io::stdout()), Vec::new(), 0);
    for path in partitions {
        if !json {
            writeln!(out, "{}", escape(&path.to_string_lossy())).map_err(output_error)?;
        }
        let mut outcome = Ok(());
        let finding = Finding::walk(path, |entry, batch| {
            outcome = records(batch, &mut scratch).and_then(|records| {
                let lines = if json {
                    vec![serde_json::to_string(&write_json(path, entry, &records))?]
                } else {
                    [write_line(entry)].into_iter().chain(records.iter().map(record_line)).collect()
                };
                lines
                    .iter()
                    .try_for_each(|line| writeln!(out, "{}", escape(line)))
                    .map_err(output_error)
            });
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        outcome.and(out.flush().map_err(output_error))?;
        finding.troubles().for_each(note);
        damaged += usize::from(!finding.damage.is_empty());
    }
    check_undamaged(damaged, partitions.len())
}

fn records<'a>(
    batch: Option<&'a Batch<'_>>,
    scratch: &'a mut Vec<u8>,
) -> anyhow::Result<Vec<(Offset, Record<'a>)>> {
    let Some(batch) = batch else { return Ok(Vec::new()) };
    let placed = |record: Record<'a>| (batch.header().offset_of(&record), record);
    batch.records(scratch, MAX_DECOMPRESSED_BYTES)?.map(|record| Ok(placed(record?))).collect()
}

fn origin(entry: &Entry) -> String {
    let stretch = |Stretch { partition, from, end }| {
        let last = end + -1;
        format!(
            "offsets {from} to {last} in partition {} of topic {}",
            partition.index, partition.topic
        )
    };
    match entry.context.origin {
        Origin::Producer(None) => "a producer".to_owned(),
        Origin::Producer(Some(stamp)) => {
            format!("producer {} (epoch {}, sequence {})", stamp.id, stamp.epoch, stamp.sequence)
        }
        Origin::Transaction(stamp) => {
            format!(
                "a transaction of producer {} (epoch {}, sequence {})",
                stamp.id, stamp.epoch, stamp.sequence
            )
        }
        Origin::Marker(Marker { producer, commits, .. }) => {
            let outcome = if commits { "commit" } else { "abort" };
            format!("the {outcome} of producer {} (epoch {})", producer.id, producer.epoch)
        }
        Origin::Delivery { source, .. } => {
            format!("partition {} of topic {}", source.index, source.topic)
        }
        Origin::Clock => "the id window's clock".to_owned(),
        Origin::Fill(records) => format!("a fill from {}", stretch(records)),
        Origin::Redrive { letters, .. } => format!("a redrive of {}", stretch(letters)),
        Origin::Sieve { reach, .. } => format!("the compaction stage, for offsets below {reach}"),
        Origin::Consumer => "a consumer's dead letter".to_owned(),
    }
}

fn write_line(entry: &Entry) -> String {
    let Entry { base, context, tally, .. } = entry;
    let fates = [
        (tally.moved, "moved"),
        (tally.duplicates, "duplicate"),
        (tally.dead_lettered, "dead-lettered"),
        (tally.dropped, "dropped"),
    ];
    let others = fates
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, fate)| format!(", {count} {fate}"));
    format!(
        "  offsets {base} to {}, leader epoch {}, from {}: {} stored{}",
        entry.end() + -1,
        context.epoch,
        origin(entry),
        tally.stored,
        others.collect::<String>(),
    )
}

fn record_line((offset, record): &(Offset, Record<'_>)) -> String {
    let text = |bytes: Option<&[u8]>| bytes.map_or("(null)".to_owned(), escape_bytes);
    let Record { timestamp, body, .. } = record;
    let key = body.key.map(|key| format!(" key={}", escape_bytes(key))).unwrap_or_default();
    let headers = body
        .headers()
        .map(|header| format!(" [{}: {}]", escape_bytes(header.key), text(header.value)));
    format!(
        "    {offset} time={timestamp}{key}{} value={}",
        headers.collect::<String>(),
        text(body.value)
    )
}

fn write_json(path: &Path, entry: &Entry, records: &[(Offset, Record<'_>)]) -> serde_json::Value {
    let records =
        records.iter().map(|(offset, record)| whole_record::to_json(None, *offset, record));
    json!({
        "path": path.to_string_lossy(),
        "base_offset": entry.base,
        "reserved": entry.reserved,
        "leader_epoch": entry.context.epoch,
        "pipeline_version": entry.context.pipeline,
        "origin": origin(entry),
        "ids": entry.ids.len(),
        "parcels": entry.leaving.len(),
        "tally": entry.tally,
        "records": records.collect::<Vec<_>>(),
    })
}
