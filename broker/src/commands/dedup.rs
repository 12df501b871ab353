//! `weirlog dedup lookup`: where and when an id was stored.

use anyhow::bail;
use bytes::Bytes;
use serde_json::json;
use weirlog_sdk::normalize_uuid;
use weirlog_server::admin::{self, LookUp, Sighting, Wanted};

use super::topic_name;
use crate::exit::usage;
use crate::input::Input;
use crate::terminal::{say, say_json};
use crate::{client, moment};

pub type Args = super::Connected<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show where and when an id was stored. The status is 1 if it is not in the window
    Lookup {
        /// The topic
        #[arg(value_parser = topic_name)]
        topic: String,
        /// The id, as the dedup plugin gives it. A UUID may have any spelling
        #[arg(allow_negative_numbers = true)]
        id: String,
        /// Take ID as a whole record in JSON, and look for the id that the plugin gives to that
        #[arg(long)]
        record: bool,
    },
}

pub async fn run(Args { action, connection }: Args, json: bool) -> anyhow::Result<()> {
    let Action::Lookup { topic, id, record } = action;
    let wanted = if record {
        let input = Input { whole_records: true, ..Input::default() };
        Wanted::Record(input.record(1, id.as_bytes()).map_err(usage)?.body.into())
    } else {
        let mut spellings = vec![id.as_bytes().into(), normalize_uuid(id.as_bytes().into())];
        spellings.dedup();
        Wanted::Id(spellings.iter().map(|id| Bytes::copy_from_slice(id)).collect())
    };
    let client = &mut client::connect(&connection.bootstrap()?).await?;
    client::describe(client, &topic).await?;
    let sightings = admin::call(client, &LookUp { topic: topic.clone(), wanted }).await?;
    if json {
        say_json(
            &json!({ "topic": topic, "found": !sightings.is_empty(), "sightings": sightings }),
        )?;
    } else {
        sightings.iter().try_for_each(|sighting| say(describe(&topic, sighting)))?;
    }
    if sightings.is_empty() {
        bail!(
            "that id is not in the window of {topic}: no record was stored with it, or its time has passed"
        );
    }
    Ok(())
}

fn describe(topic: &str, sighting: &Sighting) -> String {
    let Sighting { partition, offset, record_timestamp, admitted_at, was_filled } = *sighting;
    let offset = offset.map_or(String::new(), |offset| format!(", offset {offset}"));
    let admitted_at = moment::show(admitted_at);
    let when = if was_filled {
        format!("; a fill learnt its id at {admitted_at}")
    } else {
        format!(", at {admitted_at}")
    };
    let record = record_timestamp.map_or("The record has since been deleted.".to_owned(), |time| {
        format!("The record's own time is {}.", moment::show(time))
    });
    format!("Stored in {topic}, partition {partition}{offset}{when}. {record}")
}
