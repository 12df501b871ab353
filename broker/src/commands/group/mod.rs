//! `weirlog group`: lists, describes, resets and deletes consumer groups.

mod report;
mod reset;

use anyhow::{anyhow, bail};
use kafka_protocol::ResponseError;
use serde_json::json;

use super::{group_id, topic_name};
use crate::client::{Brokers, Description, Group, unexpected};
use crate::terminal::{counted, say, say_json};

/// How many members an error names.
const MAX_NAMED: usize = 3;

pub type Args = super::Patient<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the groups, with their lag
    List,
    /// Show a group's members, and its offset and lag in each partition
    Describe {
        /// The group
        #[arg(value_parser = group_id)]
        group: String,
    },
    /// Move the offsets of a group that has no members
    Reset(reset::Args),
    /// Delete a group that has no members, or its offsets in one topic
    Delete {
        /// The group
        #[arg(value_parser = group_id)]
        group: String,
        /// Delete only its offsets in this topic, which no member may be reading
        #[arg(long, value_parser = topic_name)]
        topic: Option<String>,
    },
}

pub async fn run(Args { action, patience, connection }: Args, json: bool) -> anyhow::Result<()> {
    let brokers = Brokers::open(&connection.bootstrap()?, patience.timeout).await?;
    match action {
        Action::List => report::list(brokers, json).await,
        Action::Describe { group } => report::describe(Group::new(brokers, &group), json).await,
        Action::Reset(args) => reset::run(brokers, args, json).await,
        Action::Delete { group, topic } => {
            let group = &mut Group::new(brokers, &group);
            let found = existing(group).await?;
            match topic {
                None => delete(group, &found, json).await,
                Some(topic) => delete_offsets(group, &found, &topic, json).await,
            }
        }
    }
}

async fn existing(group: &mut Group) -> anyhow::Result<Description> {
    let found = group.describe().await?;
    let id = group.id();
    found.ok_or_else(|| {
        anyhow!("there is no group {id:?}; `weirlog group list` shows those there are")
    })
}

/// The error for a change that the group's members stand in the way of.
fn active(group: &Group, found: Option<&Description>) -> anyhow::Error {
    let members = found.map_or(&[][..], |found| &found.members);
    let named =
        members.iter().take(MAX_NAMED).map(|it| format!("{:?} on {}", it.client_id, it.host));
    let named = named.chain((members.len() > MAX_NAMED).then(|| "...".to_owned()));
    let who = match members.len() {
        0 => String::new(),
        count => format!(
            ", with {} ({})",
            counted(count as u64, "member"),
            Vec::from_iter(named).join(", ")
        ),
    };
    anyhow!("group {:?} is active{who}; stop its consumers first", group.id())
}

async fn delete(group: &mut Group, found: &Description, json: bool) -> anyhow::Result<()> {
    match group.delete().await? {
        // It was there a moment ago, so this answers a second try.
        Ok(()) | Err(ResponseError::GroupIdNotFound) => {}
        Err(ResponseError::NonEmptyGroup) => return Err(active(group, Some(found))),
        Err(error) => return Err(unexpected(error)),
    }
    let id = group.id();
    if json { say_json(&json!({ "deleted": id })) } else { say(format!("Deleted group {id:?}.")) }
}

async fn delete_offsets(
    group: &mut Group,
    found: &Description,
    topic: &str,
    json: bool,
) -> anyhow::Result<()> {
    let places: Vec<_> =
        group.committed().await?.into_keys().filter(|(of, _)| of == topic).collect();
    if places.is_empty() {
        bail!("group {:?} has no offsets in topic {topic:?}", group.id());
    }
    group.delete_offsets(&places).await?.map_err(|error| match error {
        ResponseError::GroupSubscribedToTopic | ResponseError::NonEmptyGroup => {
            active(group, Some(found)).context(format!("topic {topic:?} may still be read"))
        }
        error => unexpected(error),
    })?;
    let id = group.id();
    if json {
        let partitions: Vec<_> = places.iter().map(|(_, partition)| partition).collect();
        return say_json(&json!({ "group": id, "topic": topic, "partitions": partitions }));
    }
    let partitions = counted(places.len() as u64, "partition");
    say(format!("Deleted the offsets of group {id:?} in {partitions} of {topic}."))
}
