//! One step of a redrive: it reads a page of a dead-letter topic, and hands each letter back to the
//! partition that it came from. That partition alone knows whether it has had the letter before.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::future::try_join_all;
use weirlog_cluster::Topic;
use weirlog_log::Stretch;
use weirlog_pipeline::Letter;
use weirlog_records::{Codec, Offset, PartitionId, PartitionIndex, Record};

use super::{Failure, LetterLog, Redrive, RedriveStep, find};
use crate::access::Caller;
use crate::node::Node;
use crate::partition::{Page, PartitionError, Returning, Run};
use crate::peers::{Read, TakeBack};

/// A step ends after this many letters, or this much of them.
const STEP_LETTERS: u64 = 2000;
const STEP_BYTES: usize = 4 << 20;
/// A run becomes one batch, which should be no larger than clients send.
const RUN_BYTES: usize = 512 << 10;

pub(super) async fn step(caller: Arc<Caller>, request: Redrive) -> Result<RedriveStep, Failure> {
    let (topic, LetterLog { partition, offsets, .. }) = (&request.topic, &request.letters);
    let letters =
        format!("{} from offset {}", caller.node.view().name_of(*partition), offsets.start);
    let change = caller.change(format!("redrive the letters of {topic:?} in {letters}"));
    change.settle(take_back(&caller.node, request).await)
}

async fn take_back(node: &Arc<Node>, request: Redrive) -> Result<RedriveStep, Failure> {
    let metadata = node.current_metadata().await?;
    let topic = find(&metadata, &request.topic)?.clone();
    if topic.is_internal() || request.letters.partition.topic == topic.id {
        return Err(Failure::Invalid(format!("topic {:?} cannot take those letters", topic.name)));
    }
    let read = Read(request.letters.offsets.clone());
    let page = node.ask_leader(request.letters.partition, read).await.map_err(Failure::Failed)?;
    let (id, version) = (topic.id, topic.pipeline_version);
    let config = metadata.topic_config(&topic, node.id, &node.settings);
    let latest = node.now().wall.0.saturating_add(config.timestamp_after_max_ms);
    // A letter's age is no fault of its own, so only this side of the time is held to the topic's rule.
    let is_fit = move |record: &Record<'_>| {
        (!config.compacted || record.body.key.is_some())
            && (config.log_append_time || record.timestamp.0 <= latest)
    };
    let sorted = node.compute(move || sort(&topic, &request, &page, is_fit)).await;
    let (runs, mut step) = sorted.map_err(|error| Failure::Failed(error.to_string()))?;

    let hand_back = |(index, runs)| {
        node.ask_leader(PartitionId { topic: id, index }, TakeBack { version, runs })
    };
    for tally in try_join_all(runs.into_iter().map(hand_back)).await.map_err(Failure::Failed)? {
        step.sent += tally;
        step.sent_before -= tally.received;
    }
    Ok(step)
}

/// Sorts a page's letters into runs by partition. Every letter in them counts as sent before.
fn sort(
    topic: &Topic,
    request: &Redrive,
    page: &Page,
    is_fit: impl Fn(&Record<'_>) -> bool,
) -> Result<(BTreeMap<PartitionIndex, Vec<Run>>, RedriveStep), PartitionError> {
    let (from, partition) = (page.offsets.start, request.letters.partition);
    let begin =
        || Pile { runs: Vec::new(), open: Vec::new(), open_bytes: 0, from, codec: Codec::None };
    let close = |pile: &mut Pile, end| pile.close(partition, page.start, end);
    let (mut piles, mut step, mut bytes) = (BTreeMap::new(), RedriveStep::default(), 0);
    let mut take = |offset: Offset, record: &Record<'_>, codec| {
        let Some(letter) = Letter::of(&topic.name, *record) else {
            return ControlFlow::Continue(());
        };
        if step.sent_before == STEP_LETTERS || bytes >= STEP_BYTES {
            return ControlFlow::Break(offset);
        }
        let is_chosen = request.filter.accepts(&letter);
        if letter.partition().0 as usize >= topic.partitions.len() {
            step.unfit += u64::from(is_chosen);
            return ControlFlow::Continue(());
        }
        let pile = piles.entry(letter.partition()).or_insert_with(begin);
        if !is_chosen || !is_fit(record) || letter.was_refused_again_by(topic.pipeline_version) {
            let count = if is_fit(record) { &mut step.refused_before } else { &mut step.unfit };
            *count += u64::from(is_chosen);
            close(pile, offset);
            pile.from = offset + 1;
            return ControlFlow::Continue(());
        }
        let body = letter.original();
        if !pile.open.is_empty()
            && (pile.codec != codec || pile.open_bytes + body.len() > RUN_BYTES)
        {
            close(pile, offset);
        }
        (pile.codec, pile.open_bytes) = (codec, pile.open_bytes + body.len());
        (step.sent_before, bytes) = (step.sent_before + 1, bytes + body.len());
        let (timestamp, past) = (record.timestamp, letter.past());
        pile.open.push(Returning { offset, timestamp, body: body.into(), past });
        ControlFlow::Continue(())
    };
    let stopped_at = page.visit(|portion| {
        let mut records = portion.records.iter();
        records.try_for_each(|record| take(portion.offset_of(record), record, portion.codec))
    })?;
    step.next = stopped_at.unwrap_or(page.offsets.end);
    piles.values_mut().for_each(|pile| close(pile, step.next));
    let runs = piles.into_iter().map(|(index, pile)| (index, pile.runs));
    Ok((runs.filter(|(_, runs)| !runs.is_empty()).collect(), step))
}

/// One partition's letters. A run may span other partitions' letters, but none of its own that stay.
struct Pile {
    runs: Vec<Run>,
    /// The next run: its letters, their size, its first offset and its codec.
    open: Vec<Returning>,
    open_bytes: usize,
    from: Offset,
    codec: Codec,
}

impl Pile {
    fn close(&mut self, partition: PartitionId, deleted: Offset, end: Offset) {
        let (letters, offsets) =
            (std::mem::take(&mut self.open), Stretch { partition, from: self.from, end });
        if !letters.is_empty() {
            self.runs.push(Run { offsets, deleted, codec: self.codec as u8, letters });
        }
        (self.from, self.open_bytes) = (end, 0);
    }
}
