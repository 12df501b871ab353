//! Runs a batch through a topic's stages, one call each, and gives every record exactly one fate.

use serde::{Deserialize, Serialize};
use weirlog_abi::host::{self, Call, Rejection, Verdict, Verdicts};
use weirlog_abi::{Fields, Kind, partition_for};
use weirlog_records::{
    Append, Batch, BatchBuilder, Codec, Offset, PartitionId, PartitionIndex, Record, RecordId,
    Tally, Timestamp,
};

use crate::dead_letter::{DeadLetter, Past, Provenance};
use crate::parcel::Packer;
use crate::pipeline::Stage;
use crate::policy::stage_name;
use crate::view::{HeaderTable, mix};
use crate::{OnError, Pipeline, Scope};

/// Where a batch arrived.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// The partition that the client chose.
    pub partition: PartitionId,
    /// How many partitions its topic has.
    pub partitions: u32,
    /// The offset that the batch's first record reserves.
    pub base: Offset,
    /// For each dead-letter topic, the partition that takes this one's dead letters.
    pub dead_letter_partitions: &'a [PartitionId],
}

/// A plugin faulted in a stage whose `on_error` is `"retry"`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {stage} plugin {plugin:?} failed on record {index} of the batch: {cause}")]
pub struct PluginFault {
    stage: &'static str,
    plugin: String,
    index: usize,
    cause: String,
}

/// What would become of a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's sentence names its fields")]
pub enum Prospect {
    /// It goes to this `partition`, and is stored unless the window there has its `id`.
    Stored { partition: PartitionIndex, id: Option<RecordId> },
    /// A plugin drops it.
    Dropped,
    /// A `stage` rejects it for this `reason`.
    DeadLettered { stage: String, reason: String },
    /// A `stage` faults for this `reason`, and has its batch refused for as long as it is sent.
    Held { stage: String, reason: String },
}

/// The ids of some stored records.
pub struct Identified {
    /// For each, the id that a resend of it would have, and where that would land.
    pub ids: Vec<Option<(PartitionIndex, RecordId)>>,
    /// How often a plugin faulted.
    pub faults: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Stay,
    Move(PartitionIndex),
    Drop,
    /// An index into the batch's dead letters.
    DeadLetter(usize),
}

/// A batch whose plugins have run. What is left is to test the ids of the records that stay.
pub struct Judged<'a> {
    pipeline: &'a Pipeline,
    source: Source<'a>,
    records: &'a [Record<'a>],
    fates: Vec<(Fate, Option<RecordId>)>,
    dead_letters: Vec<DeadLetter<'a>>,
    faults: usize,
    is_redriven: bool,
}

impl Pipeline {
    /// Runs the stages over a batch. A record that one stage drops or rejects reaches no later one.
    pub fn judge<'a>(
        &'a self,
        records: &'a [Record<'a>],
        source: Source<'a>,
    ) -> Result<Judged<'a>, PluginFault> {
        let judged = self.run(&self.stages, records, source);
        let held = judged.dead_letters.iter().find(|letter| letter.holds_batch);
        // Every record of a batch that is held suffers from the fault.
        self.count(records.len(), if held.is_some() { records.len() } else { judged.faults });
        match held {
            None => Ok(judged),
            Some(letter) => Err(PluginFault {
                stage: stage_name(letter.stage),
                plugin: letter.plugin.to_owned(),
                index: letter.record,
                cause: letter.reason.clone(),
            }),
        }
    }

    /// What would become of each record, were the id window empty.
    pub fn foresee(&self, records: &[Record<'_>], source: Source<'_>) -> Vec<Prospect> {
        let judged = self.run(&self.stages, records, source);
        let prospect = |&(fate, id): &(Fate, Option<RecordId>)| match fate {
            Fate::Stay => Prospect::Stored { partition: source.partition.index, id },
            Fate::Move(partition) => Prospect::Stored { partition, id },
            Fate::Drop => Prospect::Dropped,
            Fate::DeadLetter(letter) => {
                let letter = &judged.dead_letters[letter];
                let (stage, reason) = (stage_name(letter.stage).to_owned(), letter.reason.clone());
                match letter.holds_batch {
                    true => Prospect::Held { stage, reason },
                    false => Prospect::DeadLettered { stage, reason },
                }
            }
        };
        judged.fates.iter().map(prospect).collect()
    }

    /// Gives stored records their ids. They are not validated: a rule that refuses a resend today may
    /// be relaxed tomorrow.
    pub fn identify(&self, records: &[Record<'_>], source: Source<'_>) -> Identified {
        let validators = usize::from(self.stage(Kind::DeadLetter).is_some());
        let judged = self.run(&self.stages[validators..], records, source);
        let placed = |&(fate, id): &(Fate, Option<RecordId>)| match fate {
            Fate::Stay => Some((source.partition.index, id?)),
            Fate::Move(partition) => Some((partition, id?)),
            Fate::Drop | Fate::DeadLetter(_) => None,
        };
        Identified { ids: judged.fates.iter().map(placed).collect(), faults: judged.faults as u64 }
    }

    fn run<'a>(
        &'a self,
        stages: &'a [Stage],
        records: &'a [Record<'a>],
        source: Source<'a>,
    ) -> Judged<'a> {
        let mut judged = Judged {
            pipeline: self,
            source,
            records,
            fates: vec![(Fate::Stay, None); records.len()],
            dead_letters: Vec::new(),
            faults: 0,
            is_redriven: false,
        };
        let needs_headers =
            stages.iter().any(|stage| stage.policy.fields().contains(Fields::HEADERS));
        let headers = HeaderTable::new(if needs_headers { records } else { &[] });
        let mut verdicts = Verdicts::default();
        let mut views = Vec::with_capacity(records.len());

        for stage in stages {
            views.clear();
            views.extend(judged.staying().map(|index| judged.view(index, &headers)));
            if views.is_empty() {
                break;
            }
            let call = match stage.kind {
                Kind::Dedup => Call::Identify,
                Kind::Partitioner => Call::Place {
                    partitions: source.partitions,
                    chosen: source.partition.index.0 as u32,
                },
                _ => Call::Validate,
            };
            stage.policy.call(call, &views, &mut verdicts);
            judged.follow(stage, &verdicts);
        }
        if self.stage(Kind::Partitioner).is_none() {
            (0..records.len()).for_each(|index| judged.gather(index));
        }
        let router = stages.iter().find(|stage| stage.kind == Kind::DeadLetter);
        if let Some(router) = router.filter(|_| self.dead_letter_topics.len() > 1) {
            judged.route(router, &headers, &mut verdicts);
        }
        judged
    }
}

impl<'a> Judged<'a> {
    /// Takes the records as dead letters that come back, each with its past. One that was stored
    /// before skips the window, where its own id may still be.
    pub fn redriven(mut self, pasts: &[Past]) -> Judged<'a> {
        for ((_, id), past) in self.fates.iter_mut().zip(pasts) {
            *id = id.filter(|_| !past.was_stored);
        }
        for letter in &mut self.dead_letters {
            let past = pasts[letter.record];
            letter.past = Past { redrives: past.redrives.saturating_add(1), ..past };
        }
        Judged { is_redriven: true, ..self }
    }

    /// The ids of the records that stay, in order. The window says which of them are fresh.
    pub fn local_ids(&self) -> Vec<RecordId> {
        self.staying().filter_map(|index| self.fates[index].1).collect()
    }

    /// Builds the write. `fresh` has one entry for each of [`Judged::local_ids`]. If every record
    /// stays, the write holds the client's own `batch`.
    pub fn into_append<'b>(
        self,
        batch: Batch<'b>,
        codec: Codec,
        fresh: &[bool],
        now: Timestamp,
    ) -> Append<'b> {
        let Judged { pipeline, source, records, fates, dead_letters, is_redriven, .. } = self;
        let untouched =
            fates.iter().all(|(fate, _)| *fate == Fate::Stay) && fresh.iter().all(|fresh| *fresh);
        let (topic, partition) = (&pipeline.topic, source.partition.index);
        let provenance = Provenance { topic, partition, version: pipeline.version(), time: now };
        let (mut kept, mut packer, mut body) =
            (BatchBuilder::default(), Packer::new(codec, is_redriven), Vec::new());
        let mut tally = Tally { received: records.len() as u64, ..Tally::default() };
        let (mut fresh, mut ids, mut first_kept) = (fresh.iter(), Vec::new(), None);

        for (index, (record, (fate, id))) in records.iter().zip(fates).enumerate() {
            let offset = source.base + index as i64;
            match fate {
                Fate::Stay if id.is_some() && fresh.next() == Some(&false) => tally.duplicates += 1,
                Fate::Stay => {
                    tally.stored += 1;
                    ids.extend(id.map(|id| (id, offset)));
                    first_kept.get_or_insert(index as i32);
                    if !untouched {
                        kept.push(offset, record.timestamp, record.body.encoded());
                    }
                }
                Fate::Move(index) => {
                    tally.moved += 1;
                    let destination = PartitionId { index, ..source.partition };
                    packer.push(
                        destination,
                        true,
                        offset,
                        record.timestamp,
                        id,
                        record.body.encoded(),
                    );
                }
                Fate::Drop => tally.dropped += 1,
                Fate::DeadLetter(letter) => {
                    tally.dead_lettered += 1;
                    let letter = &dead_letters[letter];
                    letter.write(&mut body, &record.body, &provenance, offset);
                    let destination = source.dead_letter_partitions[letter.topic];
                    packer.push(destination, false, offset, record.timestamp, None, &body);
                }
            }
        }

        // A rewritten batch starts at its first survivor, and its sequence moves up with it.
        let producer = batch.header().producer().map(|mut stamp| {
            stamp.sequence = stamp.sequence.advanced(first_kept.unwrap_or(0));
            stamp
        });
        let batch = match (untouched, batch.header().is_transactional()) {
            (true, _) => Some(batch),
            (false, true) => kept.finish(codec, producer).map(Batch::into_transactional),
            (false, false) => kept.finish(codec, producer),
        };
        let (reserved, parcels) = (records.len() as u32, packer.finish());
        Append { reserved, batch, ids, parcels, tally, ..Append::hole() }
    }

    fn staying(&self) -> impl Iterator<Item = usize> {
        (0..self.fates.len()).filter(|index| self.fates[*index].0 == Fate::Stay)
    }

    fn view<'v>(&self, index: usize, headers: &'v HeaderTable<'a>) -> host::Record<'v> {
        headers.view(self.records, index, -1, self.seed(index))
    }

    /// Copies of a record share an id and so a seed: even a "random" partitioner makes them meet.
    fn seed(&self, index: usize) -> u64 {
        if let Some(id) = self.fates[index].1 {
            // The window indexes by the id's own bits, which must stay uniform within a partition.
            return mix(id.0 as u64 ^ mix((id.0 >> 64) as u64));
        }
        mix(((self.source.partition.index.0 as u64) << 44)
            ^ (self.source.base.0 as u64 + index as u64))
    }

    fn follow(&mut self, stage: &'a Stage, verdicts: &Verdicts) {
        let mut verdicts = verdicts.iter();
        for index in 0..self.fates.len() {
            if self.fates[index].0 != Fate::Stay {
                continue;
            }
            let fault = match verdicts.next() {
                Some(Verdict::Pass) => continue,
                Some(Verdict::Drop) => {
                    self.fates[index].0 = Fate::Drop;
                    continue;
                }
                Some(Verdict::Id(id)) => {
                    self.fates[index].1 = Some(self.pipeline.record_id(id));
                    continue;
                }
                Some(Verdict::Partition(partition)) if partition < self.source.partitions => {
                    self.place(index, partition);
                    continue;
                }
                Some(Verdict::Reject(reason)) => {
                    self.reject(index, stage, reason.to_owned());
                    continue;
                }
                Some(Verdict::Fault(cause)) => cause,
                _ => "it gave no usable verdict",
            };
            self.faults += 1;
            match stage.on_error {
                OnError::DeadLetter => self.reject(index, stage, format!("plugin fault: {fault}")),
                OnError::Pass if stage.kind == Kind::Partitioner => self.gather(index),
                OnError::Pass => {}
                OnError::Retry => {
                    self.reject(index, stage, fault.to_owned());
                    if let Some(letter) = self.dead_letters.last_mut() {
                        letter.holds_batch = true;
                    }
                }
            }
        }
    }

    fn place(&mut self, index: usize, partition: u32) {
        let partition = PartitionIndex(partition as i32);
        if partition != self.source.partition.index {
            self.fates[index].0 = Fate::Move(partition);
        }
    }

    fn reject(&mut self, index: usize, stage: &'a Stage, reason: String) {
        self.fates[index].0 = Fate::DeadLetter(self.dead_letters.len());
        self.dead_letters.push(DeadLetter {
            record: index,
            stage: stage.kind,
            plugin: &stage.plugin,
            reason,
            topic: 0,
            holds_batch: false,
            past: Past::default(),
        });
    }

    /// Places a record that no partitioner has, by key or else by id, so that its copies meet
    /// whichever client sent them.
    fn gather(&mut self, index: usize) {
        if !matches!(self.pipeline.dedup, Some((_, Scope::Topic))) {
            return;
        }
        let partitions = self.source.partitions;
        match (self.fates[index], self.records[index].body.key) {
            ((Fate::Stay, _), Some(key)) => self.place(index, partition_for(key, partitions)),
            ((Fate::Stay, Some(_)), None) => {
                self.place(index, (self.seed(index) % u64::from(partitions)) as u32);
            }
            _ => {}
        }
    }

    /// Asks for each dead letter's topic. If the plugin fails at that, the letter goes to the first.
    fn route(&mut self, router: &Stage, headers: &HeaderTable<'a>, verdicts: &mut Verdicts) {
        if self.dead_letters.is_empty() {
            return;
        }
        let topics: Vec<&str> =
            self.pipeline.dead_letter_topics.iter().map(String::as_str).collect();
        let views: Vec<_> =
            self.dead_letters.iter().map(|letter| self.view(letter.record, headers)).collect();
        let rejections: Vec<_> = self
            .dead_letters
            .iter()
            .map(|letter| Rejection { stage: letter.stage, reason: &letter.reason })
            .collect();
        router.policy.call(
            Call::Route { topics: &topics, rejections: &rejections },
            &views,
            verdicts,
        );
        for (letter, verdict) in self.dead_letters.iter_mut().zip(verdicts.iter()) {
            if let Verdict::Topic(topic) = verdict
                && (topic as usize) < topics.len()
            {
                letter.topic = topic as usize;
            }
        }
    }
}
