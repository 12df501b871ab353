//! What the audit log says of a change to the metadata. It holds no credential, and no plugin's config.

use std::fmt::Display;

use weirlog_cluster::access::AccessChange;
use weirlog_cluster::{Command, Metadata, TopicRequest};
use weirlog_records::{PartitionId, TopicId};

const SHOWN_ITEMS: usize = 100;

pub(super) fn of(command: &Command, metadata: &Metadata) -> String {
    let topic =
        |id: TopicId| metadata.topic_by_id(id).map_or(id.to_string(), |it| it.name.to_string());
    let name = |id: &PartitionId| format!("{}-{}", topic(id.topic), id.index);
    match command {
        Command::CreateTopic { name, settings, .. } => {
            format!("create topic {name} with {settings:?}")
        }
        Command::DeleteTopic { id } => format!("delete topic {}", topic(*id)),
        Command::AddPartitions { topic, count, .. } => {
            format!("grow topic {topic} to {count} partitions")
        }
        Command::Configure { resource, edits, keeps_others } => {
            let others = if *keeps_others { "" } else { ", and reset the rest" };
            format!("configure {resource:?} with {edits:?}{others}")
        }
        Command::Apply { topics, .. } => format!("apply {}", all_of(topics.iter().map(applied))),
        Command::Clean(all) => {
            let cuts = all.iter().map(|(id, it)| format!("{} below {}", name(id), it.start));
            format!("delete the records of {}", all_of(cuts))
        }
        Command::Elect { election, partitions } => {
            format!("hold {election:?} elections for {}", some_of(partitions.iter().map(name)))
        }
        Command::Reassign(all) => {
            let moves = all.iter().map(|(id, to)| match to {
                Some(to) => {
                    format!("{} to {:?}", name(id), Vec::from_iter(to.iter().map(|it| it.0)))
                }
                None => format!("{} back", name(id)),
            });
            format!("move {}", some_of(moves))
        }
        Command::Access(change) => access(change),
        other => format!("{other:?}"),
    }
}

fn applied(TopicRequest { name, settings, pipeline, .. }: &TopicRequest) -> String {
    let Some(pipeline) = pipeline else { return format!("topic {name} with {settings:?}") };
    let (modules, sinks) = (all_of(&pipeline.modules), &pipeline.dead_letter_topics);
    format!("topic {name} with {settings:?}, the modules [{modules}] and dead letters to {sinks:?}")
}

fn access(change: &AccessChange) -> String {
    match change {
        AccessChange::Credentials { user, credentials } => {
            let verb = |is_set| if is_set { "set" } else { "remove" };
            let each =
                credentials.iter().map(|(name, it)| format!("{} {name}", verb(it.is_some())));
            format!("change user {user:?}: {}", all_of(each))
        }
        AccessChange::FirstCredentials { user, .. } => format!("create user {user:?}"),
        AccessChange::AddAcls(acls) => format!("add ACLs: {}", all_of(acls)),
        AccessChange::DeleteAcls(filter) => format!("delete the ACLs that match {filter:?}"),
        AccessChange::Quotas { entity, rates } => {
            let each = rates.iter().map(|(flow, rate)| match rate {
                Some(rate) => format!("{}={rate}", flow.key()),
                None => format!("no {}", flow.key()),
            });
            format!("give {entity} {}", all_of(each))
        }
    }
}

pub(super) fn all_of(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first few, and how many more there are.
pub(crate) fn some_of(mut items: impl Iterator<Item: Display>) -> String {
    let shown = all_of(items.by_ref().take(SHOWN_ITEMS));
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
