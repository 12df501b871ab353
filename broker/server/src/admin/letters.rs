//! Finds a topic's dead letters, and makes one for a consumer.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use weirlog_cluster::{Command, Layout, Metadata, Refusal, Topic, dead_letter_settings};
use weirlog_records::PartitionId;

use super::apply::SWITCH_TIMEOUT;
use super::{Failure, LetterLog, LetterPlaces, LocateLetters, SendLetter, find};
use crate::access::{Caller, On, Operation};
use crate::node::ProposeError;
use crate::partition::letter_partition;
use crate::peers::{Bounds, GiveUp, Settle, Taken};

const MAX_REASON_BYTES: usize = 4096;

fn default_name(topic: &Topic) -> String {
    format!("{}.dlq", topic.name)
}

pub(crate) async fn locate(
    caller: Arc<Caller>,
    request: LocateLetters,
) -> Result<LetterPlaces, Failure> {
    let (metadata, node) = (caller.node.current_metadata().await?, &caller.node);
    let topic = find(&metadata, &request.topic)?;
    let sources: Vec<_> = topic.assignments().map(|(id, _)| id).collect();
    let settled = join_all(sources.iter().map(|id| node.ask_leader(*id, Settle::All))).await;
    let doubts = settled.into_iter().filter_map(Result::err).collect();
    let redriven = try_join_all(sources.iter().map(|id| node.ask_leader(*id, Taken))).await;

    let named = topic.kept_pipelines().flat_map(|pipeline| pipeline.dead_letter_topics.clone());
    let names: BTreeSet<_> = named.chain([default_name(topic)]).collect();
    let mut logs = Vec::new();
    for name in names {
        let Some(sink) = metadata.topic(&name) else { continue };
        caller.needs(Operation::Read, On::Topic(&name))?;
        for (partition, _) in sink.assignments() {
            let offsets = node.ask_leader(partition, Bounds::STABLE).await;
            logs.push(LetterLog {
                topic: name.clone(),
                partition,
                offsets: offsets.map_err(Failure::Failed)?,
            });
        }
    }
    Ok(LetterPlaces { logs, redriven: redriven.map_err(Failure::Failed)?, doubts })
}

/// The letter goes by the source's outbox like any other, so no limit of the dead-letter topic can
/// refuse it, and its retention counts from now.
pub(super) async fn send(caller: Arc<Caller>, request: SendLetter) -> Result<String, Failure> {
    let node = &caller.node;
    let SendLetter { topic: name, partition: index, offset, reason, to } = request;
    if !(1..=MAX_REASON_BYTES).contains(&reason.len()) {
        return Err(Failure::Invalid(format!("a reason has 1 to {MAX_REASON_BYTES} bytes")));
    }
    let metadata = node.current_metadata().await?;
    let topic = find(&metadata, &name)?;
    let partition = PartitionId { topic: topic.id, index };
    if topic.is_internal() || metadata.assignment(partition).is_none() {
        return Err(Failure::Invalid(format!(
            "topic {name:?} has no partition {index} to send from"
        )));
    }
    let no_record = || Failure::Failed(format!("{name}-{index} has no record at offset {offset}"));
    // Besides sparing a topic that would stay empty, this waits out an election.
    let held = node.ask_leader(partition, Bounds::STABLE).await.map_err(Failure::Failed)?;
    if !held.contains(&offset) {
        return Err(no_record());
    }
    let sink = sink(&caller, &metadata, topic, to).await?;
    let last = sink.assignments().last().expect("a topic has a partition").0;
    let letter =
        GiveUp { topic: name.clone(), offset, reason, destination: letter_partition(index, last) };
    let change = caller.change(format!("send {name}-{index} at offset {offset} to {}", sink.name));
    change.settle(match node.ask_leader_once(partition, letter).await {
        Ok(true) => Ok(sink.name.to_string()),
        Ok(false) => Err(no_record()),
        Err(cause) => Err(Failure::Failed(format!(
            "{name}-{index}: {cause}; look with `weirlog dlq show` before you send it again"
        ))),
    })
}

/// The dead-letter topic to send to. A topic without a pipeline gets its default one now.
async fn sink(
    caller: &Caller,
    metadata: &Metadata,
    topic: &Topic,
    wanted: Option<String>,
) -> Result<Arc<Topic>, Failure> {
    let active = topic.kept_pipelines().next().filter(|_| topic.pipeline.is_some());
    let active = active.filter(|pipeline| !pipeline.dead_letter_topics.is_empty());
    let names =
        active.map_or_else(|| vec![default_name(topic)], |it| it.dead_letter_topics.clone());
    let Some(name) = names.iter().find(|name| wanted.as_ref().is_none_or(|wanted| wanted == *name))
    else {
        let (topic, names) = (&topic.name, names.join(", "));
        return Err(Failure::Invalid(format!("the dead letters of {topic:?} go only to {names}")));
    };
    super::rights::send_letters(caller, name)?;
    let node = &caller.node;
    if metadata.topic(name).is_none() {
        caller.needs_here_or_on_cluster(Operation::Create, name)?;
        let replication_factor = Some(topic.replication_factor as i16);
        let layout = Layout::Spread { partitions: 1, replication_factor };
        let (name, settings) = (name.clone(), dead_letter_settings());
        match caller.propose(Command::CreateTopic { name, layout, settings }).await {
            Ok(_) | Err(ProposeError::Refused(Refusal::TopicExists { .. })) => {}
            Err(error) => return Err(error.into()),
        }
        node.catch_up_everywhere(names.clone(), SWITCH_TIMEOUT).await;
    }
    find(&node.quorum.metadata(), name).cloned()
}
