//! `weirlog pipeline`: shows a topic's pipeline and its versions, goes back to one, and exports one.

mod export;
mod schema;
mod show;

use anyhow::{anyhow, bail};
use weirlog_records::PipelineVersion;
use weirlog_server::admin::{self, History, Rollback, VersionReport};
use weirlog_wire::Client;

pub use self::show::{pipeline_json, short_hash, stage_rows};
use super::apply::{self, Caution};
use super::topic_name;
use crate::client;
use crate::terminal::say;

pub type Args = super::Connected<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show a version's stages, and who made it
    Show(Choice),
    /// List the versions that are kept
    History {
        /// The topic
        #[arg(value_parser = topic_name)]
        topic: String,
    },
    /// Make a new version that is like an earlier one
    Rollback {
        /// The topic
        #[arg(value_parser = topic_name)]
        topic: String,
        /// The earlier version [default: the one before the active one]
        #[arg(long, value_name = "VERSION")]
        to: Option<u32>,
        #[command(flatten)]
        caution: Caution,
    },
    /// Print a topic as a pipeline file, or save that with its modules
    Export(export::Args),
    /// Print the JSON Schema of pipeline files, for editors
    Schema,
}

/// One version of one topic's pipeline.
#[derive(clap::Args)]
pub struct Choice {
    /// The topic
    #[arg(value_parser = topic_name)]
    topic: String,
    /// The version [default: the active one]
    #[arg(long, value_name = "N")]
    version: Option<u32>,
}

impl Choice {
    /// The chosen version, unless none was named and the topic has never had a pipeline.
    fn among<'h>(&self, history: &'h [VersionReport]) -> anyhow::Result<Option<&'h VersionReport>> {
        let Some(number) = self.version.map(PipelineVersion) else { return Ok(history.last()) };
        let missing = || {
            let topic = &self.topic;
            anyhow!(
                "{topic} has no version {number}; `weirlog pipeline history {topic}` lists those that are kept"
            )
        };
        history.iter().find(|version| version.number == number).ok_or_else(missing).map(Some)
    }
}

pub async fn run(Args { action, connection }: Args, json: bool) -> anyhow::Result<()> {
    let connect = async || apply::connect(&connection.bootstrap()?).await;
    match action {
        Action::Show(choice) => {
            let history = history(&mut connect().await?, &choice.topic).await?;
            let Some(version) = choice.among(&history)? else {
                bail!("{} has never had a pipeline; `weirlog apply` gives it one", choice.topic)
            };
            show::version(&choice.topic, version, &history, json)
        }
        Action::History { topic } => {
            show::history(&history(&mut connect().await?, &topic).await?, json)
        }
        Action::Rollback { topic, to, caution } => {
            let (client, manner) = (&mut connect().await?, caution.manner());
            client::describe(client, &topic).await?;
            let request = Rollback { topic, to: to.map(PipelineVersion), manner: manner.clone() };
            let applied = admin::call(client, &request).await?;
            apply::conclude(&connection.bootstrap()?, applied, &manner).await?.print(json)
        }
        Action::Export(args) => export::run(&mut connect().await?, args, json).await,
        Action::Schema => say(serde_json::to_string_pretty(&schema::schema())?),
    }
}

async fn history(client: &mut Client, topic: &str) -> anyhow::Result<Vec<VersionReport>> {
    client::describe(client, topic).await?;
    Ok(admin::call(client, &History { topic: topic.to_owned() }).await?)
}
