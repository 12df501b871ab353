//! Sends records to the broker to be tried, a few thousand at a time.

use anyhow::ensure;
use indicatif::ProgressBar;
use weirlog_abi::partition_for;
use weirlog_pipeline::{PipelineSpec, TopicSpec};
use weirlog_records::{Body, PartitionIndex, Timestamp};
use weirlog_server::admin::{self, Effect, Trial, TrialRecord};
use weirlog_wire::Client;

use super::comparison::Comparison;
use crate::terminal::{grouped, progress};

/// Every id and key is remembered.
pub const MAX_RECORDS: u64 = 10_000_000;
const CHUNK_RECORDS: usize = 10_000;
const CHUNK_BYTES: usize = 2 << 20;

/// Where a record is from.
#[derive(Clone, Copy)]
pub enum Origin {
    File,
    Stored(PartitionIndex),
    Letter { partition: PartitionIndex, was_stored: bool },
}

/// A trial of one topic's change.
pub struct Trying<'a> {
    client: &'a mut Client,
    effect: &'a Effect,
    chunk: Vec<TrialRecord>,
    origins: Vec<Origin>,
    chunk_bytes: usize,
    serial: u64,
    comparison: Comparison,
    bar: ProgressBar,
}

impl<'a> Trying<'a> {
    pub fn new(client: &'a mut Client, effect: &'a Effect) -> Trying<'a> {
        let bar = progress(&format!("Trying {}", effect.after.name), "records", None);
        let (chunk, origins, comparison) =
            (Vec::new(), Vec::new(), Comparison::new(counts(effect)));
        Trying { client, effect, chunk, origins, chunk_bytes: 0, serial: 0, comparison, bar }
    }

    pub fn topic(&self) -> &'a str {
        &self.effect.after.name
    }

    pub async fn add(
        &mut self,
        origin: Origin,
        timestamp: Timestamp,
        body: Vec<u8>,
    ) -> anyhow::Result<()> {
        ensure!(
            self.serial < MAX_RECORDS,
            "a plan takes at most {} records; give it a sample",
            grouped(MAX_RECORDS)
        );
        if self.chunk.len() == CHUNK_RECORDS || self.chunk_bytes + body.len() > CHUNK_BYTES {
            self.flush().await?;
        }
        let chosen = self.chosen(origin, Body::parse(&body).and_then(|body| body.key));
        let is_stored =
            matches!(origin, Origin::Stored(_) | Origin::Letter { was_stored: true, .. });
        (self.serial, self.chunk_bytes) = (self.serial + 1, self.chunk_bytes + body.len());
        self.chunk.push(TrialRecord { chosen, timestamp, body: body.into(), is_stored });
        self.origins.push(origin);
        Ok(())
    }

    pub async fn finish(mut self) -> anyhow::Result<Comparison> {
        self.flush().await?;
        Ok(self.comparison)
    }

    /// Where a producer would send the record, now and afterwards. Unless the record itself shows
    /// that, it is taken to hash keys as the Java client does, and to deal out the rest evenly.
    fn chosen(&self, origin: Origin, key: Option<&[u8]>) -> [PartitionIndex; 2] {
        let [now, afterwards] = counts(self.effect);
        let guess = |count: u32| {
            let dealt = (self.serial % u64::from(count)) as u32;
            PartitionIndex(key.map_or(dealt, |key| partition_for(key, count)) as i32)
        };
        let active = self.effect.before.as_ref().and_then(|before| before.pipeline.as_ref());
        let was_placed = active.is_some_and(PipelineSpec::places_records);
        match origin {
            Origin::File => [guess(now), guess(afterwards)],
            Origin::Letter { partition, .. } => [partition; 2],
            Origin::Stored(partition) if now == afterwards && !(was_placed && key.is_some()) => {
                [partition; 2]
            }
            Origin::Stored(partition) => [partition, guess(afterwards)],
        }
    }

    async fn flush(&mut self) -> anyhow::Result<()> {
        let (records, origins) =
            (std::mem::take(&mut self.chunk), std::mem::take(&mut self.origins));
        if records.is_empty() {
            return Ok(());
        }
        let (proposed, id_space) = (self.effect.after.clone(), self.effect.id_space);
        let trial =
            Trial { proposed, id_space, serial: self.serial - records.len() as u64, records };
        let report = admin::call(self.client, &trial).await?;
        self.comparison.add(&trial.records, &origins, report);
        self.bar.set_position(self.serial);
        self.chunk_bytes = 0;
        Ok(())
    }
}

/// How many partitions the topic has now, and afterwards.
fn counts(effect: &Effect) -> [u32; 2] {
    let count = |topic: &TopicSpec| topic.partitions.unwrap_or(1).max(1) as u32;
    [count(effect.before.as_ref().unwrap_or(&effect.after)), count(&effect.after)]
}
