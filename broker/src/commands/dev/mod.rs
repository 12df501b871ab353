//! `weirlog dev`: tries a folder's pipeline on its sample records, in a broker that leaves nothing
//! behind.

mod summary;
mod watch;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use weirlog_pipeline::file::PipelineFile;
use weirlog_records::Codec;
use weirlog_server::Config;

use self::summary::{Sent, Summary};
use self::watch::Watch;
use super::produce::{self, Target};
use super::{DEFAULT_ADDRESS, address, apply};
use crate::exit::{explain, usage};
use crate::input::{Input, parse_file_name};
use crate::node;
use crate::terminal::{note, say, say_json};

const PIPELINE_FILE: &str = "pipeline.toml";
const FREE_ADDRESS: &str = "127.0.0.1:0";
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// A folder with pipeline.toml, and a TOPIC.jsonl or TOPIC.records.jsonl for each topic to try
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Exit after the summary
    #[arg(long)]
    once: bool,
    /// Where Kafka clients connect [default: 127.0.0.1:9092, or a free port if that is taken]
    #[arg(long, env = "WEIRLOG_LISTEN", value_name = "HOST:PORT", value_parser = address)]
    listen: Option<String>,
    /// The address that clients are told to use [default: the one listened on]
    #[arg(long, env = "WEIRLOG_ADVERTISE", value_name = "HOST:PORT", value_parser = address)]
    advertise: Option<String>,
    /// How many nodes to run
    #[arg(long, value_name = "N", default_value_t = 1)]
    nodes: u32,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

/// A file of records for one topic.
struct Sample {
    topic: String,
    input: Input,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    if args.nodes != 1 {
        return Err(usage(format!(
            "this release runs one node, not {}; leave out --nodes",
            args.nodes
        )));
    }
    let samples = samples(&args.dir)?;
    let mut watch = Watch::new(args.dir.join(PIPELINE_FILE));
    let file = if args.once || watch.path().exists() {
        watch.read()?
    } else {
        note(format!("There is no {} yet, so no topic has a pipeline.", watch.path().display()));
        PipelineFile::default()
    };

    node::start_logging("warn")?;
    let data_dir = tempfile::Builder::new().prefix("weirlog-dev-").tempdir();
    let data_dir = data_dir.context("cannot create a temporary data folder")?;
    let doomed = data_dir.path().to_owned();
    let stop = node::stop_signal(move || drop(std::fs::remove_dir_all(doomed)))?;
    let mut config = Config::new(data_dir.path());
    config.listen = args.listen.clone().unwrap_or_else(|| default_address(args.once).to_owned());
    config.advertise = args.advertise.clone();
    let server = node::start(config, &file).await?;

    let bootstrap = server.address().to_string();
    let outcome = tokio::select! {
        outcome = work(&args, &bootstrap, &samples, watch) => outcome,
        _ = stop => if args.once { Err(anyhow::anyhow!("stopped by a signal before the summary")) } else { Ok(()) },
        error = server.failed() => Err(anyhow::anyhow!("the broker had to stop: {error}")),
    };
    let stopped = server.shutdown().await;
    outcome.and(stopped.map_err(Into::into))
}

fn default_address(once: bool) -> &'static str {
    if once {
        FREE_ADDRESS
    } else if TcpListener::bind(DEFAULT_ADDRESS).is_ok() {
        DEFAULT_ADDRESS
    } else {
        note(format!("{DEFAULT_ADDRESS} is taken, so this broker listens on a free port."));
        FREE_ADDRESS
    }
}

/// The folder's files of records, by name.
fn samples(dir: &Path) -> anyhow::Result<Vec<Sample>> {
    let entries =
        std::fs::read_dir(dir).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|cause| {
        usage(format!(
            "cannot read the folder {dir:?}: {cause}; give the folder that holds {PIPELINE_FILE}"
        ))
    })?;
    paths.sort();
    let mut samples = Vec::new();
    for path in paths.iter().filter(|path| path.is_file()) {
        // Editors and macOS leave hidden companions beside a file.
        let named = parse_file_name(path).filter(|(topic, _)| !topic.starts_with('.'));
        let Some((topic, whole_records)) = named else { continue };
        weirlog_cluster::check_topic_name(topic)
            .map_err(|cause| usage(format!("{path:?} must be named for its topic: {cause}")))?;
        let input = Input { path: Some(path.clone()), whole_records, ..Input::default() };
        samples.push(Sample { topic: topic.to_owned(), input });
    }
    Ok(samples)
}

async fn work(
    args: &Args,
    bootstrap: &str,
    samples: &[Sample],
    mut watch: Watch,
) -> anyhow::Result<()> {
    if !args.json {
        say(format!("Started a throwaway broker on {bootstrap}."))?;
    }
    let mut sent = Vec::new();
    for Sample { topic, input } in samples {
        let target =
            Target { bootstrap, topic, partition: None, codec: Codec::None, patience: PATIENCE };
        let records = produce::send(input, &target).await?;
        sent.push(Sent { file: input.to_string(), topic: topic.clone(), records });
    }
    let summary = Summary::gather(bootstrap, sent, PATIENCE).await?;
    if args.json { say_json(&summary) } else { summary.print(&args.dir) }?;
    if args.once {
        return Ok(());
    }
    if !args.json {
        invite(bootstrap, summary.first_topic().unwrap_or("TOPIC"), watch.path())?;
    }
    loop {
        let changed = watch.changed().await;
        note(format!("\n{} changed.", changed.display()));
        match async { apply::apply(bootstrap, &watch.read()?, false).await }.await {
            Ok(report) => report.print(args.json)?,
            Err(error) => {
                note(format!("error: {}\nThe version before keeps running.", explain(&error)))
            }
        }
    }
}

fn invite(bootstrap: &str, topic: &str, pipeline: &Path) -> anyhow::Result<()> {
    // Under `cargo run`, the program is not on the PATH.
    let program = std::env::args_os().next().unwrap_or("weirlog".into());
    let flag = if bootstrap == DEFAULT_ADDRESS {
        String::new()
    } else {
        format!(" --bootstrap {bootstrap}")
    };
    say(format!(
        "\nThe broker stays up. Point any Kafka client at {bootstrap}, or try:\n  \
         {} consume {topic} --from-beginning{flag}\n\
         Changes to {} and its modules are applied as you save them.\n\
         Ctrl-C stops the broker and deletes its data.",
        program.display(),
        pipeline.display(),
    ))
}
