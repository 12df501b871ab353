//! `weirlog plan`: runs a file's pipelines beside the active ones, over real records, and reports the
//! difference. The broker runs them, under its own limits, and stores nothing.

mod cleaning;
mod comparison;
mod records;
mod report;
mod trial;

use std::path::PathBuf;

use serde_json::json;
use weirlog_server::admin::{Effect, Manner};

use self::cleaning::Cleaning;
use self::report::Report;
use self::trial::Trying;
use super::{Connection, Patience, apply, topic_name};
use crate::exit::usage;
use crate::input::{Input, Pointer, parse_file_name};
use crate::pipeline_file;
use crate::terminal::{say, say_json};

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    /// How many of each topic's recent records to try, and of its dead letters
    #[arg(long, value_name = "N", default_value_t = 10_000, conflicts_with = "input")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=trial::MAX_RECORDS / 2))]
    last: u64,
    /// Try the lines of this file instead, or of standard input for "-"
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Read each line as a whole record in JSON, as for a file named *.records.jsonl
    #[arg(long, requires = "input")]
    records: bool,
    /// Take each record's key from this field of its value, as in /customer
    #[arg(long, value_name = "POINTER", requires = "input")]
    key_pointer: Option<Pointer>,
    /// Plan only this topic of the pipeline file
    #[arg(long, value_parser = topic_name)]
    topic: Option<String>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args, json: bool) -> anyhow::Result<()> {
    let file = pipeline_file::read(&args.file).result.map_err(usage)?;
    let (bootstrap, patience) = (&args.connection.bootstrap()?, args.patience.timeout);
    let client = &mut apply::connect(bootstrap).await?;
    let mut effects =
        apply::submit(client, &file, &Manner { dry_run: true, ..Manner::default() }).await?.topics;
    effects.truncate(file.topics.len());

    let mut reports = Vec::new();
    for effect in args.choose(&effects)? {
        let mut trying = Trying::new(client, effect);
        match args.input() {
            Some(input) => records::from_file(&mut trying, input).await?,
            None if effect.before.is_none() => {}
            None => {
                records::from_topic(&mut trying, bootstrap, args.last, patience).await?;
                records::from_letters(&mut trying, bootstrap, args.last, patience).await?;
            }
        }
        let found = trying.finish().await?;
        let cleaning = match effect.before {
            Some(_) => Cleaning::foresee(client, &effect.after).await?,
            None => None,
        };
        reports.push(Report::new(effect, args.input(), found, cleaning));
    }
    if json {
        return say_json(&json!({ "topics": reports }));
    }
    reports.iter().try_for_each(Report::print)?;
    say("This was a plan: nothing was changed.")
}

impl Args {
    fn input(&self) -> Option<Input> {
        let path = self.input.as_deref()?;
        Some(Input { key_pointer: self.key_pointer.clone(), ..Input::named(path, self.records) })
    }

    /// The topics to plan. A file of records is for one of them.
    fn choose<'e>(&self, effects: &'e [Effect]) -> anyhow::Result<Vec<&'e Effect>> {
        let named = |name: &str| effects.iter().find(|effect| effect.after.name == name);
        if let Some(topic) = &self.topic {
            let missing =
                || usage(format!("{} does not describe a topic {topic:?}", self.file.display()));
            return Ok(vec![named(topic).ok_or_else(missing)?]);
        }
        let Some(input) = &self.input else { return Ok(effects.iter().collect()) };
        let piped: Vec<_> =
            effects.iter().filter(|effect| effect.after.pipeline.is_some()).collect();
        match (parse_file_name(input).and_then(|(topic, _)| named(topic)), &piped[..], effects) {
            (Some(effect), ..) | (_, &[effect], _) | (.., [effect]) => Ok(vec![effect]),
            _ => Err(usage(
                "the pipeline file has several topics; say with --topic which one the records are for",
            )),
        }
    }
}
