//! `weirlog apply`: makes the topics in a pipeline file match it, all of them or none.

mod report;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use weirlog_pipeline::file::PipelineFile;
use weirlog_server::admin::{self, Applied, Apply, FillState, FillStatus, ListModules, Manner};
use weirlog_wire::Client;

pub use self::report::{Report, limits_of_dedup};
use super::Connection;
use crate::client::Bootstrap;
use crate::client::{self, Operator};
use crate::exit::usage;
use crate::pipeline_file;
use crate::terminal::{counted, note, progress};

/// The broker compiles the modules before it answers.
const APPLY_TIMEOUT: Duration = Duration::from_secs(900);
/// How long a fill is followed through a cluster that is failing.
const FILL_PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    #[command(flatten)]
    caution: Caution,
    #[command(flatten)]
    connection: Connection,
}

/// The flags of a command that changes a pipeline.
#[derive(clap::Args)]
pub struct Caution {
    /// Check everything and print the change as a diff, but change nothing
    #[arg(long)]
    dry_run: bool,
    /// Make the change even if it endangers data or order
    #[arg(long)]
    force: bool,
    /// Forget the ids of earlier versions, and fill the id windows from the stored records
    #[arg(long)]
    fresh_ids: bool,
}

impl Caution {
    pub fn manner(&self) -> Manner {
        let named = |variable| std::env::var(variable).ok().filter(|user| !user.is_empty());
        let by = ["WEIRLOG_AUTHOR", "USER", "LOGNAME"].into_iter().find_map(named);
        let by = by.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        Manner { dry_run: self.dry_run, force: self.force, fresh_ids: self.fresh_ids, by }
    }
}

/// The manner for a cluster whose data nobody will miss.
pub fn forced() -> Manner {
    Caution { dry_run: false, force: true, fresh_ids: false }.manner()
}

pub async fn run(args: Args, json: bool) -> anyhow::Result<()> {
    let file = pipeline_file::read(&args.file).result.map_err(usage)?;
    apply(&args.connection.bootstrap()?, &file, &args.caution.manner()).await?.print(json)
}

/// Returns when every partition has switched, and the id windows are filled.
pub async fn apply(
    bootstrap: &Bootstrap,
    file: &PipelineFile,
    manner: &Manner,
) -> anyhow::Result<Report> {
    let applied = submit(&mut connect(bootstrap).await?, file, manner).await?;
    conclude(bootstrap, applied, manner).await
}

/// A connection that waits for modules to compile.
pub async fn connect(bootstrap: &Bootstrap) -> anyhow::Result<Client> {
    let mut client = client::connect(bootstrap).await?;
    client.set_timeout(APPLY_TIMEOUT);
    Ok(client)
}

/// Uploads the file's modules, and asks for the change.
pub async fn submit(
    client: &mut Client,
    file: &PipelineFile,
    manner: &Manner,
) -> anyhow::Result<Applied> {
    let modules = pipeline_file::modules(file);
    let bar = progress("Uploading and compiling", "steps", Some(modules.len() as u64 + 1));
    let request = Apply { topics: file.topics.clone(), manner: manner.clone() };
    let attempt = async |client: &mut Client| {
        for module in &modules {
            admin::upload(client, module).await?;
            bar.inc(1);
        }
        admin::call(client, &request).await
    };
    let mut applied = attempt(client).await;
    // A module that had long been unused may be collected just after it was found there.
    if matches!(applied, Err(admin::Error::Invalid(_)))
        && let Ok(held) = admin::call(client, &ListModules {}).await
        && modules.iter().any(|it| held.iter().all(|held| held.hash != admin::module_hash(it)))
    {
        applied = attempt(client).await;
    }
    applied.map_err(|error| match error {
        admin::Error::Invalid(refusal) => pipeline_file::refused(file, &refusal),
        admin::Error::Connection(_) if !manner.dry_run => anyhow::Error::new(error).context(
            "the change was made either whole or not at all; apply the file again to be sure",
        ),
        other => other.into(),
    })
}

/// Waits for the fills that a change has begun.
pub async fn conclude(
    bootstrap: &Bootstrap,
    applied: Applied,
    manner: &Manner,
) -> anyhow::Result<Report> {
    let mut notes = Vec::new();
    for effect in applied.topics.iter().filter(|effect| effect.fills && !manner.dry_run) {
        let topic = &effect.change.topic;
        let faults = follow_fill(bootstrap, topic).await.with_context(|| {
            format!("{topic} has switched, and the cluster goes on filling its id windows")
        })?;
        notes.extend((faults > 0).then(|| {
            format!(
                "{topic}: the fill met {}, so resends of those records may not be caught; \
             `weirlog plugin logs {topic}` shows why, and the next version fills again",
                counted(faults, "plugin fault")
            )
        }));
    }
    Ok(Report::new(applied, manner, notes))
}

/// Says how often the plugins faulted in it.
async fn follow_fill(bootstrap: &Bootstrap, topic: &str) -> anyhow::Result<u64> {
    let mut operator = Operator::open(bootstrap, FILL_PATIENCE).await?;
    let bar = progress(&format!("Filling the id windows of {topic}"), "offsets", Some(0));
    let (question, mut told) = (FillStatus { topic: topic.to_owned() }, None);
    loop {
        let fill = match operator.call(&question).await? {
            FillState::Running(fill) => fill,
            FillState::Over { faults } => return Ok(faults),
        };
        if told.is_none() {
            operator.learn_nodes().await?;
        }
        bar.set_length(fill.total_offsets);
        bar.set_position(fill.done_offsets);
        // A log gets a line for each tenth.
        let tenths = fill.done_offsets * 10 / fill.total_offsets.max(1);
        let line = match fill.trouble {
            Some(trouble) => format!("The fill of {topic} is waiting for {trouble}"),
            None if bar.is_hidden() => {
                format!("Filling the id windows of {topic}: {}%", tenths * 10)
            }
            None => String::new(),
        };
        if !line.is_empty() && told.as_ref() != Some(&line) {
            bar.suspend(|| note(&line));
        }
        told = Some(line);
    }
}
