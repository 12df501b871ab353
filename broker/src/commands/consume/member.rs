//! `weirlog consume --group`. An offset is committed only when standard output has taken every
//! record below it, so after any failure a record may be printed again, but is never skipped.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::time::{sleep, timeout};
use weirlog_records::{Offset, PartitionIndex};

use super::Args;
use super::output::{Format, Output, Written};
use crate::client::{Brokers, Consumed, Consumer, Group, Member, NO_END, Positions, Ranges};
use crate::exit::{ClosedPipe, explain};
use crate::node::stop_signal;
use crate::terminal::note;

/// How often it tells the group that it lives, and how far it has got.
const BEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How long a write that is under way may delay a rebalance, or the exit.
const WRITE_WAIT: Duration = Duration::from_millis(500);
/// How long the last commit, and leaving, may fail.
const PARTING_PATIENCE: Duration = Duration::from_secs(10);

struct Reader<'a> {
    args: &'a Args,
    /// What each partition held at the start.
    held: &'a Ranges,
    consumer: Consumer,
    output: Output,
    has_read: bool,
}

/// A member, and the partitions that it holds.
struct Seat {
    member: Member,
    partitions: Vec<PartitionIndex>,
    interval: Duration,
}

pub async fn run(
    args: &Args,
    group: &str,
    consumer: Consumer,
    held: &Ranges,
    format: Format,
) -> anyhow::Result<()> {
    let brokers = Brokers::open(&args.connection.bootstrap()?, args.patience.timeout).await?;
    let member = Member::new(Group::new(brokers, group), &args.topic, args.session_timeout);
    let interval = BEAT_INTERVAL.min(args.session_timeout / 3);
    let mut seat = Seat { member, partitions: Vec::new(), interval };
    let mut reader =
        Reader { args, held, consumer, output: Output::start(format)?, has_read: false };
    let stop = stop_signal(|| ())?;
    let outcome = tokio::select! {
        outcome = seat.take_part(&mut reader) => outcome,
        _ = stop => Ok(()),
    };

    seat.member.group.brokers.patience = PARTING_PATIENCE.min(args.patience.timeout);
    let committed = seat.hand_over(&mut reader.output).await.and_then(|is_committed| {
        ensure!(is_committed, "the group is rebalancing");
        Ok(())
    });
    if let Err(error) = seat.member.leave().await {
        note(format!(
            "note: the group will wait for this member's session to run out: {}",
            explain(&error)
        ));
    }
    // A closed pipe is no failure, and must not hide one.
    match committed
        .context("the last offsets are not committed, so some records will be read again")
    {
        Err(error) if outcome.as_ref().err().is_none_or(|it| it.is::<ClosedPipe>()) => Err(error),
        _ => outcome,
    }
}

impl Seat {
    /// Reads its share, from one rebalance to the next, until it is at the end and has committed that.
    async fn take_part(&mut self, reader: &mut Reader<'_>) -> anyhow::Result<()> {
        loop {
            let (id, before) = (self.member.id(), self.partitions.clone());
            self.partitions = self.member.join().await?;
            // What it printed and could not commit still counts, unless it has been outside the
            // group, whose offsets may then have been reset.
            let (written, has_stayed) = (reader.output.written.clone(), self.member.id() == id);
            written.lock().retain(|partition, _| has_stayed && before.contains(partition));
            let is_at_end = {
                let (partitions, committed) =
                    (self.partitions.clone(), self.member.committed().clone());
                let mut reading = pin!(reader.read(&partitions, &committed));
                // Reading pauses during a beat, so little is printed while its membership is in doubt.
                loop {
                    tokio::select! {
                        biased;
                        () = sleep(self.interval) => {}
                        outcome = &mut reading => break outcome.map(|()| true)?,
                    }
                    if !(self.commit(&written).await? && self.member.heartbeat().await?) {
                        break false;
                    }
                }
            };
            if self.hand_over(&mut reader.output).await? && is_at_end {
                reader.explain_silence(self.member.group.id(), &self.partitions);
                return Ok(());
            }
        }
    }

    /// Stops printing, and commits what was printed. Says whether the group took that.
    async fn hand_over(&mut self, output: &mut Output) -> anyhow::Result<bool> {
        // A write that blocks or fails is left out, and its records are read again.
        let _ = timeout(WRITE_WAIT, output.settle()).await;
        self.commit(&output.written).await
    }

    async fn commit(&mut self, written: &Written) -> anyhow::Result<bool> {
        let mut positions = written.lock().clone();
        positions.retain(|partition, _| self.partitions.binary_search(partition).is_ok());
        self.member.commit(&positions).await
    }
}

impl Reader<'_> {
    /// Prints these partitions up to their ends, or for ever.
    async fn read(
        &mut self,
        partitions: &[PartitionIndex],
        committed: &Positions,
    ) -> anyhow::Result<()> {
        // A write from before the rebalance may still be blocked, and decides where to go on from.
        self.output.settle().await?;
        let range = |partition: &PartitionIndex| {
            // A partition that was added since the start holds only new records.
            let held = self.held.get(partition).cloned().unwrap_or(Offset(0)..Offset(0));
            let written = self.output.written.lock().get(partition).copied();
            let first = if self.args.from_beginning { held.start } else { held.end };
            let start = written.max(committed.get(partition).copied()).unwrap_or(first);
            (*partition, start..if self.args.follow { NO_END } else { held.end })
        };
        let mut unread: Ranges = partitions.iter().map(range).collect();
        loop {
            unread.iter().for_each(|(partition, range)| self.output.pass(*partition, range.start));
            self.output.flush().await?;
            unread.retain(|_, range| range.start != range.end);
            if unread.is_empty() {
                return if self.args.follow { std::future::pending().await } else { Ok(()) };
            }
            let mut print = async |record: Consumed<'_>| {
                self.has_read = true;
                self.output.print(&record).await
            };
            self.consumer.poll(&mut unread, &mut print).await?;
        }
    }

    fn explain_silence(&self, group: &str, partitions: &[PartitionIndex]) {
        let topic = &self.args.topic;
        if partitions.is_empty() {
            note(format!("The other members of group {group:?} hold all of {topic}."));
        } else if !self.has_read {
            note(format!(
                "Group {group:?} has nothing new in {topic}. Add --follow to wait for more, or go back with `weirlog group reset`."
            ));
        }
    }
}
