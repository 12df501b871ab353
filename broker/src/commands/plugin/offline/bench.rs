//! `weirlog plugin bench`: a plugin's time, fuel and memory, against its limits.

use std::time::{Duration, Instant};

use anyhow::ensure;
use bytesize::ByteSize;
use serde::Serialize;
use weirlog_abi::host::{Retention, Verdict, Verdicts};
use weirlog_runtime::Runtime;

use super::sample::{Sample, View};
use super::setup::Setup;
use crate::terminal::{counted, grouped, progress, say, say_json, share, table};

const ROUNDS: u64 = 10;
const DEFAULT_ROUND: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// The fewest records to run, going round the input [default: about two seconds' worth]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    #[command(flatten)]
    common: super::Args,
}

/// For a retention plugin, a record here is one question about the whole log.
#[derive(Serialize)]
struct Report {
    kind: String,
    size_bytes: u64,
    compile_ms: f64,
    start_ms: f64,
    records: u64,
    batch: u32,
    /// In the median round.
    ns_per_record: f64,
    fuel_per_record: u64,
    peak_fuel_share: f64,
    /// After each round.
    memory_bytes: Vec<u64>,
    memory_limit_bytes: u64,
    faulted_records: u64,
    /// Each cost an instance, though its records may have passed on another.
    faulted_calls: u64,
}

pub fn run(args: &Args, json: bool) -> anyhow::Result<()> {
    let sample = Sample::read(&args.common)?;
    // With no cache, the module is really compiled.
    let setup = Setup::new(&args.common, Runtime::new(None)?)?;
    let report = sample.view(setup.kind, &args.common.log, |view| measure(args, &setup, view))?;
    if json { say_json(&report) } else { report.print() }?;
    let faults = counted(report.faulted_records, "record");
    ensure!(
        report.faulted_records == 0,
        "the plugin faults on {faults}; `weirlog plugin test` says why"
    );
    Ok(())
}

fn measure(args: &Args, setup: &Setup, view: &View<'_>) -> anyhow::Result<Report> {
    let started = Instant::now();
    let plugin = setup.load(None)?;
    let start_time = started.elapsed();

    // Batches are full, however short the input.
    let batch = args.common.batch as usize;
    let ring: Vec<_> =
        view.records.iter().cycle().take(view.records.len() + batch).copied().collect();
    let call = super::call(setup.kind, setup.partitions);
    let (mut verdicts, mut records, mut faulted_records) = (Verdicts::default(), 0, 0);
    let (mut round_ns, mut memory_bytes) = (Vec::new(), Vec::new());
    let rounds = progress("Measuring", "rounds", Some(ROUNDS));
    for round in 1..=ROUNDS {
        let (started, before) = (Instant::now(), records);
        let end = args.count.map(|count| count.div_ceil(ROUNDS).saturating_mul(round));
        while records == before
            || end.map_or_else(|| started.elapsed() < DEFAULT_ROUND, |end| records < end)
        {
            let Some(call) = call else {
                faulted_records +=
                    u64::from(matches!(plugin.retain(&view.log), Retention::Fault(_)));
                records += 1;
                continue;
            };
            let (first, faults) =
                (records as usize % view.records.len(), plugin.usage().faulted_calls);
            plugin.call(call, &ring[first..][..batch], &mut verdicts);
            if plugin.usage().faulted_calls > faults {
                faulted_records +=
                    verdicts.iter().filter(|it| matches!(it, Verdict::Fault(_))).count() as u64;
            }
            records += batch as u64;
        }
        round_ns.push(started.elapsed().as_nanos() as f64 / (records - before) as f64);
        memory_bytes.push(plugin.usage().peak_memory_bytes);
        rounds.inc(1);
    }
    round_ns.sort_by(f64::total_cmp);

    let usage = plugin.usage();
    Ok(Report {
        kind: setup.kind.to_string(),
        size_bytes: setup.module.len() as u64,
        compile_ms: setup.compile_time.as_secs_f64() * 1e3,
        start_ms: start_time.as_secs_f64() * 1e3,
        records,
        batch: args.common.batch,
        ns_per_record: round_ns[round_ns.len() / 2],
        fuel_per_record: usage.fuel / records,
        peak_fuel_share: usage.peak_fuel_share,
        memory_bytes,
        memory_limit_bytes: setup.limits.memory_bytes,
        faulted_records,
        faulted_calls: usage.faulted_calls,
    })
}

impl Report {
    fn print(&self) -> anyhow::Result<()> {
        let [half, peak] = [ROUNDS / 2, ROUNDS].map(|round| self.memory_bytes[round as usize - 1]);
        let trend = match peak - half {
            0 => "flat over the second half".to_owned(),
            growth => format!("{} more than half way, so it may leak", ByteSize(growth)),
        };
        let (limit, per_second) =
            (self.memory_limit_bytes, grouped((1e9 / self.ns_per_record) as u64));
        let fuel_share = share((self.peak_fuel_share * 1e6).ceil() as u64, 1_000_000);
        let rows = [
            ("Module", format!("{}, {}", self.kind, ByteSize(self.size_bytes))),
            (
                "Compiling",
                format!("{:.0} ms, and {:.1} ms to load", self.compile_ms, self.start_ms),
            ),
            ("Ran", format!("{} in batches of {}", counted(self.records, "record"), self.batch)),
            (
                "Time",
                format!(
                    "{:.1} ns a record, or {per_second} a second on one core",
                    self.ns_per_record
                ),
            ),
            (
                "Fuel",
                format!(
                    "{} a record; the dearest call used {fuel_share} of its limit",
                    grouped(self.fuel_per_record)
                ),
            ),
            (
                "Memory",
                format!(
                    "{}, or {} of {}; {trend}",
                    ByteSize(peak),
                    share(peak, limit),
                    ByteSize(limit)
                ),
            ),
            (
                "Faults",
                format!(
                    "{}, in {}",
                    counted(self.faulted_records, "record"),
                    counted(self.faulted_calls, "failed call")
                ),
            ),
        ];
        say(table(0, &[], rows.map(|(name, value)| vec![name.to_owned(), value])))
    }
}
