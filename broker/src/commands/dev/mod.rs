//! `weirlog dev`: tries a folder's pipeline on its sample records, in a cluster that leaves nothing
//! behind.

mod nodes;
mod summary;
mod watch;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use weirlog_pipeline::file::PipelineFile;
use weirlog_records::Codec;

use self::nodes::Nodes;
use self::summary::{Sent, Summary};
use self::watch::Watch;
use super::produce::{self, Target};
use super::{DEFAULT_ADDRESS, address, apply, plugin};
use crate::client::Bootstrap;
use crate::exit::{explain, usage};
use crate::input::{Input, parse_file_name};
use crate::logging::{self, Format};
use crate::node;
use crate::node::block_on;
use crate::pipeline_file::PIPELINE_FILE;
use crate::terminal::{counted, note, say, say_json};

const FREE_ADDRESS: &str = "127.0.0.1:0";
const DEFAULT_NODES: u8 = 3;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// A folder with pipeline.toml, and a TOPIC.jsonl or TOPIC.records.jsonl for each topic to try
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Exit after the summary
    #[arg(long)]
    once: bool,
    /// Where Kafka clients reach the first node [default: 127.0.0.1:9092, or a free port if that is taken]
    #[arg(long, env = "WEIRLOG_LISTEN", value_name = "HOST:PORT", value_parser = address)]
    listen: Option<String>,
    /// The address that clients are told to use [default: the one listened on]
    #[arg(long, env = "WEIRLOG_ADVERTISE", value_name = "HOST:PORT", value_parser = address)]
    advertise: Option<String>,
    /// How many nodes to run [default: 3, or 1 with --advertise]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=9))]
    nodes: Option<u8>,
    /// Let --listen be beyond loopback, though the cluster asks for no login
    #[arg(long, env = "WEIRLOG_ALLOW_UNAUTHENTICATED")]
    allow_unauthenticated: bool,
}

/// A file of records for one topic.
struct Sample {
    topic: String,
    input: Input,
}

impl Args {
    fn node_count(&self) -> u8 {
        self.nodes.unwrap_or(if self.advertise.is_some() { 1 } else { DEFAULT_NODES })
    }
}

pub fn run(args: &Args, json: bool) -> anyhow::Result<()> {
    if args.advertise.is_some() && args.node_count() > 1 {
        return Err(usage(
            "--advertise gives one address, which serves one node; leave out --nodes",
        ));
    }
    let samples = samples(&args.dir)?;
    let mut watch = Watch::new(args.dir.join(PIPELINE_FILE));
    plugin::build::if_missing(&args.dir, watch.path())?;
    let file = if args.once || watch.path().exists() {
        watch.read()?
    } else {
        note(format!("There is no {} yet, so no topic has a pipeline.", watch.path().display()));
        PipelineFile::default()
    };

    logging::start("warn,openraft=error", Format::Text, None)?;
    let data_dir = tempfile::Builder::new().prefix("weirlog-dev-").tempdir();
    let data_dir = data_dir.context("cannot create a temporary data folder")?;
    // The folder is deleted after the nodes' last task has ended, so that none can write to it again.
    block_on(async {
        let doomed = data_dir.path().to_owned();
        let stop = node::stop_signal(move || drop(std::fs::remove_dir_all(doomed)))?;
        let run = async {
            let nodes = Nodes::start(args, data_dir.path()).await?;
            tokio::select! {
                outcome = work(args, &nodes, &file, &samples, watch, json) => outcome,
                error = nodes.failed() => Err(anyhow::anyhow!("a node had to stop: {error}")),
            }
        };
        tokio::select! {
            outcome = run => outcome,
            _ = stop => if args.once { Err(anyhow::anyhow!("stopped by a signal before the summary")) } else { Ok(()) },
        }
    })
}

/// The usual address, if it is free and anyone will look for the cluster there.
fn address_like(usual: &'static str, once: bool) -> &'static str {
    if !once && TcpListener::bind(usual).is_ok() { usual } else { FREE_ADDRESS }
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
    nodes: &Nodes,
    file: &PipelineFile,
    samples: &[Sample],
    mut watch: Watch,
    json: bool,
) -> anyhow::Result<()> {
    let (address, console) = nodes.addresses();
    let bootstrap = &Bootstrap::open(address.to_string());
    apply::apply(bootstrap, file, &apply::forced()).await?;
    if !json {
        let nodes = counted(args.node_count().into(), "node");
        say(format!("Started a throwaway cluster of {nodes} on {address}."))?;
    }
    let mut sent = Vec::new();
    for Sample { topic, input } in samples {
        let target =
            Target { bootstrap, topic, partition: None, codec: Codec::None, patience: PATIENCE };
        let records = produce::send(input, &target).await?;
        sent.push(Sent { file: input.to_string(), topic: topic.clone(), records });
    }
    let summary = Summary::gather(bootstrap, sent, PATIENCE).await?;
    if json { say_json(&summary) } else { summary.print(&args.dir) }?;
    if args.once {
        return Ok(());
    }
    if !json {
        invite(
            &bootstrap.addresses,
            console,
            summary.first_topic().unwrap_or("TOPIC"),
            watch.path(),
        )?;
    }
    loop {
        let changed = watch.changed().await;
        note(format!("\n{} changed.", changed.display()));
        match async { apply::apply(bootstrap, &watch.read()?, &apply::forced()).await }.await {
            Ok(report) => report.print(json)?,
            Err(error) => {
                note(format!("error: {}\nThe version before keeps running.", explain(&error)))
            }
        }
    }
}

fn invite(
    bootstrap: &str,
    console: Option<SocketAddr>,
    topic: &str,
    pipeline: &Path,
) -> anyhow::Result<()> {
    // Under `cargo run`, the program is not on the PATH.
    let program = std::env::args_os().next().unwrap_or("weirlog".into());
    let flag = if bootstrap == DEFAULT_ADDRESS {
        String::new()
    } else {
        format!(" --bootstrap {bootstrap}")
    };
    let console = console.map(|at| format!("The console is at http://{at}/\n")).unwrap_or_default();
    say(format!(
        "\nThe cluster stays up. Point any Kafka client at {bootstrap}, or try:\n  \
         {} consume {topic} --from-beginning{flag}\n\
         {console}\
         Changes to {} and its modules are applied as you save them.\n\
         Ctrl-C stops the cluster and deletes its data.",
        program.display(),
        pipeline.display(),
    ))
}
