//! `weirlog plugin test`: a verdict a record, and whether the plugin gives the same again.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use anyhow::ensure;
use serde::Serialize;
use serde_json::json;

use super::expected::{self, Expected};
use super::outcome::{Numbered, Outcome, judge};
use super::sample::{Sample, View};
use super::setup::{Setup, caching_runtime};
use super::summary::Summary;
use crate::terminal::{counted, headed_table, note, say, say_json};

const MAX_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Fail unless the verdicts are those in this file
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// Write the verdicts to this file, for --expect
    #[arg(long, value_name = "FILE", conflicts_with = "expect")]
    save: Option<PathBuf>,
    /// Leave out the verdict of each record
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    common: super::Args,
}

#[derive(PartialEq, Serialize)]
struct Fault {
    reason: String,
    backtrace: Vec<String>,
}

/// What three runs over the input came to.
#[derive(Default)]
struct Runs {
    outcomes: Vec<Outcome>,
    logs: Vec<String>,
    /// Each once.
    faults: Vec<Fault>,
    /// How the later runs differ from the first.
    instability: Vec<String>,
}

pub fn run(args: &Args, json: bool) -> anyhow::Result<()> {
    let expected = args.expect.as_deref().map(Expected::read).transpose()?;
    if let Some(path) = &args.save {
        expected::check_replaceable(path)?;
    }
    let sample = Sample::read(&args.common)?;
    let setup = Setup::new(&args.common, caching_runtime()?)?;
    let (lines, batch) = (Vec::from_iter(sample.lines()), args.common.batch as usize);
    let runs = sample
        .view(setup.kind, &args.common.log, |view| Runs::make(&setup, view, &lines, batch))?;
    let verdicts: Vec<_> = lines
        .iter()
        .zip(&runs.outcomes)
        .map(|(&line, outcome)| Numbered { line, outcome })
        .collect();
    let differences = expected.map(|it| it.differences(&verdicts)).transpose()?;
    let summary = Summary::of(&runs.outcomes, &setup);
    if let Some(path) = args.save.as_ref().filter(|_| runs.instability.is_empty()) {
        expected::save(path, &verdicts)?;
    }

    let shown = (!args.quiet).then_some(&verdicts);
    if json {
        say_json(&json!({
            "kind": setup.kind.to_string(),
            "verdicts": shown,
            "summary": summary,
            "logs": runs.logs,
            "faults": runs.faults,
            "instability": runs.instability,
            "differences": differences,
        }))?;
    } else {
        runs.logs.iter().for_each(|line| note(format!("log: {line}")));
        if let Some(verdicts) = shown {
            let rows = verdicts.iter().map(|it| vec![it.line.to_string(), it.outcome.to_string()]);
            let heading = ["LINE", "VERDICT"];
            say(format!("{}\n", headed_table(&heading, &[0], rows)))?;
        }
        summary.print()?;
        runs.print(differences.as_deref())?;
    }

    ensure!(
        runs.instability.is_empty(),
        "a verdict must depend on its record and the config alone"
    );
    match differences {
        Some(differences) => ensure!(differences.is_empty(), "the verdicts are not those expected"),
        None => ensure!(
            summary.faults() == 0,
            "the plugin faults on {}",
            counted(summary.faults(), "record")
        ),
    }
    Ok(())
}

impl Runs {
    /// The second run finds state that an instance keeps, and the third a verdict that depends on
    /// a record's neighbours.
    fn make(setup: &Setup, view: &View<'_>, lines: &[u64], batch: usize) -> anyhow::Result<Runs> {
        let (tell, told) = mpsc::channel();
        let plugin = setup.load(Some(Arc::new(move |text, backtrace| {
            // Nobody listens after the first run.
            let _ = tell.send((text.to_owned(), backtrace.map(<[String]>::to_vec)));
        })))?;
        let mut runs = Runs { outcomes: judge(&plugin, setup, view, batch), ..Runs::default() };
        for (text, backtrace) in told.try_iter() {
            match backtrace.map(|backtrace| Fault { reason: text.clone(), backtrace }) {
                None => runs.logs.push(text),
                Some(fault) if !runs.faults.contains(&fault) => runs.faults.push(fault),
                Some(_) => {}
            }
        }
        drop(told);

        let other_batch = if batch == 1 { 7 } else { 1 };
        for (name, later) in [
            ("on a second run".to_owned(), judge(&plugin, setup, view, batch)),
            (
                format!("in batches of {other_batch}"),
                judge(&setup.load(None)?, setup, view, other_batch),
            ),
        ] {
            let mut changes =
                lines.iter().zip(runs.outcomes.iter().zip(&later)).filter(|(_, it)| it.0 != it.1);
            if let Some((line, (first, later))) = changes.next() {
                let count = counted(1 + changes.count() as u64, "verdict");
                runs.instability.push(format!(
                    "{count} changed {name}: line {line} got `{first}`, then `{later}`"
                ));
            }
        }
        Ok(runs)
    }

    fn print(&self, differences: Option<&[String]>) -> anyhow::Result<()> {
        for Fault { reason, backtrace } in self.faults.iter().take(MAX_SHOWN) {
            let frames: String =
                backtrace.iter().map(|frame| format!("\n    at {frame}")).collect();
            say(format!("\nFault: {reason}{frames}"))?;
        }
        match self.instability.is_empty() {
            true => say("\nThe verdicts are the same on a second run, and at another batch size.")?,
            false => say(format!("\n{}", self.instability.join("\n")))?,
        }
        match differences {
            None => Ok(()),
            Some([]) => say("They are those expected."),
            Some(all) => say(format!(
                "{} from the expected file:\n  {}",
                counted(all.len() as u64, "difference"),
                all[..all.len().min(MAX_SHOWN)].join("\n  ")
            )),
        }
    }
}
