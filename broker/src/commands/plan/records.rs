//! The records that a plan is made from: a file's, or a topic's own and its dead letters.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use weirlog_pipeline::{Letter, SOURCE_HEADER};
use weirlog_records::{Body, Offset, PartitionIndex, Record, Timestamp};

use super::trial::{Origin, Trying};
use crate::client::{self, Bootstrap, Consumed, Consumer, Found, Letters, Session};
use crate::input::{Input, Outgoing};

/// The most that is held of a topic's dead letters. The newest are kept.
const MAX_LETTER_BYTES: usize = 256 << 20;

pub async fn from_file(trying: &mut Trying<'_>, mut input: Input) -> anyhow::Result<()> {
    input.whole_records |= holds_dead_letters(&input);
    for record in input.open()? {
        let Outgoing { timestamp, body, .. } = record?;
        let record = Body::parse(&body).map(|body| Record { offset_delta: 0, timestamp, body });
        match record.and_then(|record| Letter::of(trying.topic(), record)).map(unpack) {
            Some((origin, timestamp, body)) => trying.add(origin, timestamp, body).await?,
            None => trying.add(Origin::File, timestamp, body).await?,
        }
    }
    Ok(())
}

/// Whether a file starts with a line of `dlq show`, whatever it was saved as.
fn holds_dead_letters(input: &Input) -> bool {
    let input = Input { whole_records: true, key_pointer: None, ..input.clone() };
    let first = input.is_regular_file().then(|| input.open().ok()?.next()?.ok()).flatten();
    let body = first.as_ref().and_then(|first| Body::parse(&first.body));
    body.is_some_and(|body| body.headers().any(|header| header.key == SOURCE_HEADER.as_bytes()))
}

/// A dead letter as a redrive would send it.
fn unpack(letter: Letter<'_>) -> (Origin, Timestamp, Vec<u8>) {
    let origin =
        Origin::Letter { partition: letter.partition(), was_stored: letter.past().was_stored };
    (origin, letter.timestamp(), letter.original())
}

/// About the last of a topic's records.
pub async fn from_topic(
    trying: &mut Trying<'_>,
    bootstrap: &Bootstrap,
    last: u64,
    patience: Duration,
) -> anyhow::Result<()> {
    let topic = trying.topic().to_owned();
    let report = client::describe(&mut client::connect(bootstrap).await?, &topic).await?;
    let mut consumer = Consumer::new(Session::open(bootstrap, &topic, false, patience).await?);
    let mut held = Vec::new();
    for partition in report.partitions {
        let status = partition.status.map_err(|cause| {
            anyhow::anyhow!("partition {} of {topic} is offline: {cause}", partition.index)
        })?;
        held.push((
            partition.index,
            status.start_offset..status.stable_offset,
            status.tally.stored,
        ));
    }
    // Each partition gives its share, so that the sample is as skewed as the topic.
    let stored: u64 = held.iter().map(|(.., stored)| stored).sum();
    let (mut before, last) = (0, u128::from(last.min(stored)));
    for (partition, offsets, own) in held {
        let upto = |count: u64| (u128::from(count) * last / u128::from(stored.max(1))) as usize;
        let wanted = upto(before + own) - upto(before);
        before += own;
        let from = start_of_last(&mut consumer, partition, offsets.clone(), wanted).await?;
        let mut add = async |Consumed { record, .. }: Consumed<'_>| {
            trying
                .add(Origin::Stored(partition), record.timestamp, record.body.encoded().to_vec())
                .await
        };
        consumer.read(partition, from..offsets.end, &mut add).await?;
    }
    Ok(())
}

/// The last of a topic's dead letters that wait for a redrive.
pub async fn from_letters(
    trying: &mut Trying<'_>,
    bootstrap: &Bootstrap,
    last: u64,
    patience: Duration,
) -> anyhow::Result<()> {
    let (topic, mut newest, mut bytes) = (trying.topic().to_owned(), VecDeque::new(), 0);
    let mut keep = |found: Found<'_>| {
        if !found.is_redriven {
            let letter = unpack(found.letter);
            bytes += letter.2.len();
            newest.push_back(letter);
        }
        while newest.len() as u64 > last || bytes > MAX_LETTER_BYTES {
            bytes -= newest.pop_front().map_or(0, |(.., body)| body.len());
        }
        Ok(())
    };
    Letters::locate(bootstrap, &topic, patience).await?.read(&mut keep).await?;
    for (origin, timestamp, body) in newest {
        trying.add(origin, timestamp, body).await?;
    }
    Ok(())
}

/// The offset from which a partition has `wanted` records, if it has so many. Offsets have holes, so
/// it reads backwards in growing steps.
async fn start_of_last(
    consumer: &mut Consumer,
    partition: PartitionIndex,
    mut unread: Range<Offset>,
    mut wanted: usize,
) -> anyhow::Result<Offset> {
    let mut step = wanted as i64;
    while wanted > 0 && !unread.is_empty() {
        let (from, mut last) = (unread.start.max(unread.end + -step), VecDeque::new());
        let mut note = async |consumed: Consumed<'_>| {
            last.push_back(consumed.offset);
            last.drain(..last.len().saturating_sub(wanted));
            Ok(())
        };
        consumer.read(partition, from..unread.end, &mut note).await?;
        wanted -= last.len();
        unread.end = last.front().copied().filter(|_| wanted == 0).unwrap_or(from);
        step = step.saturating_mul(2);
    }
    Ok(unread.end)
}
