//! Counts what two pipelines make of the same records, and where they differ.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::BuildHasher;

use serde::Serialize;
use weirlog_pipeline::Prospect;
use weirlog_records::{Body, PartitionIndex, RecordId};
use weirlog_server::admin::{TrialRecord, TrialReport};

use super::trial::Origin;
use crate::terminal::excerpt;

/// A reason may quote its record, so there can be as many as there are records.
const MAX_REASONS: usize = 1000;
const SAMPLES: usize = 3;
const SAMPLE_CHARS: usize = 200;

#[derive(Default)]
pub struct Comparison {
    pub records: u64,
    /// How many of them are dead letters, and how many of those the proposal lets through.
    pub letters: u64,
    pub letters_accepted: u64,
    /// How many have no key.
    pub keyless: u64,
    pub active: Fates,
    pub proposed: Fates,
    /// Among the records that both accept: those that land elsewhere, and those with another id.
    pub moved: Share,
    pub ids_changed: Share,
    /// For each key's hash, whether a record with it lands elsewhere.
    keys: HashMap<u64, bool>,
    /// The records that only the active pipeline stores, or whose refusal is of another kind.
    pub newly_refused: BTreeMap<Refusal, Examples>,
    pub newly_stored: u64,
}

/// So many `of` so many.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Share {
    pub count: u64,
    pub of: u64,
}

impl Share {
    fn add(&mut self, counts: bool) {
        (self.count, self.of) = (self.count + u64::from(counts), self.of + 1);
    }
}

/// What one pipeline makes of the records.
#[derive(Default, Serialize)]
pub struct Fates {
    pub stored: u64,
    pub duplicates: u64,
    pub dead_lettered: u64,
    pub dropped: u64,
    /// Those whose fault has their batch refused.
    pub held: u64,
    pub stored_by_partition: Vec<u64>,
    pub cpu_ns_per_record: u64,
    #[serde(skip)]
    cpu_ns: u64,
    #[serde(skip)]
    ids: HashSet<(PartitionIndex, RecordId)>,
}

/// Why a record is not stored.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Refusal {
    pub fate: &'static str,
    pub stage: String,
    pub reason: String,
}

#[derive(Default, Serialize)]
pub struct Examples {
    pub count: u64,
    /// The starts of the first few values.
    pub samples: Vec<String>,
}

impl Fates {
    /// Counts a record, and says why it is not stored, if it is not.
    fn add(
        &mut self,
        (prospect, is_known): &(Prospect, bool),
        skips_window: bool,
    ) -> Option<Refusal> {
        let (count, fate, stage, reason) = match prospect {
            Prospect::Stored { partition, id } => {
                let is_copy = |id| *is_known || !self.ids.insert((*partition, id));
                if skips_window || !id.is_some_and(is_copy) {
                    self.stored += 1;
                    self.stored_by_partition
                        .get_mut(partition.0 as usize)
                        .into_iter()
                        .for_each(|load| *load += 1);
                    return None;
                }
                (&mut self.duplicates, "duplicate", "dedup", "its id was seen before")
            }
            Prospect::Dropped => {
                (&mut self.dropped, "dropped", "dead_letter", "the plugin drops it")
            }
            Prospect::DeadLettered { stage, reason } => {
                (&mut self.dead_lettered, "dead-lettered", &**stage, &**reason)
            }
            Prospect::Held { stage, reason } => (&mut self.held, "held", &**stage, &**reason),
        };
        *count += 1;
        Some(Refusal { fate, stage: stage.to_owned(), reason: reason.to_owned() })
    }
}

impl Comparison {
    /// For a topic with so many partitions now, and afterwards.
    pub fn new(partitions: [u32; 2]) -> Comparison {
        let [active, proposed] = partitions.map(|count| Fates {
            stored_by_partition: vec![0; count as usize],
            ..Fates::default()
        });
        Comparison { active, proposed, ..Comparison::default() }
    }

    pub fn keys_moved(&self) -> Share {
        Share {
            count: self.keys.values().filter(|moves| **moves).count() as u64,
            of: self.keys.len() as u64,
        }
    }

    pub fn add(&mut self, records: &[TrialRecord], origins: &[Origin], report: TrialReport) {
        let verdicts = report.active.records.iter().zip(&report.proposed.records);
        for ((record, origin), (old, new)) in records.iter().zip(origins).zip(verdicts) {
            let body = Body::parse(&record.body);
            let key = body.and_then(|body| body.key);
            self.keyless += u64::from(key.is_none());
            self.compare_places(key, &old.0, &new.0);

            let skips_window = matches!(origin, Origin::Letter { was_stored: true, .. });
            let (before, after) =
                (self.active.add(old, skips_window), self.proposed.add(new, skips_window));
            if matches!(origin, Origin::Letter { .. }) {
                self.letters += 1;
                self.letters_accepted += u64::from(after.is_none());
            }
            match after {
                None => self.newly_stored += u64::from(before.is_some()),
                Some(after) if before.is_some_and(|before| before.fate == after.fate) => {}
                Some(after) => self.note_refusal(after, body.and_then(|body| body.value)),
            }
        }
        self.records += records.len() as u64;
        for (fates, cpu_ns) in
            [(&mut self.active, report.active.cpu_ns), (&mut self.proposed, report.proposed.cpu_ns)]
        {
            fates.cpu_ns += cpu_ns;
            fates.cpu_ns_per_record = fates.cpu_ns / self.records;
        }
    }

    fn compare_places(&mut self, key: Option<&[u8]>, old: &Prospect, new: &Prospect) {
        let (
            Prospect::Stored { partition: from, id: old },
            Prospect::Stored { partition: to, id: new },
        ) = (old, new)
        else {
            return;
        };
        self.moved.add(from != to);
        if let Some(hash) = key.map(|key| self.keys.hasher().hash_one(key)) {
            *self.keys.entry(hash).or_default() |= from != to;
        }
        if old.is_some() || new.is_some() {
            self.ids_changed.add(old != new);
        }
    }

    fn note_refusal(&mut self, mut refusal: Refusal, value: Option<&[u8]>) {
        if self.newly_refused.len() >= MAX_REASONS && !self.newly_refused.contains_key(&refusal) {
            refusal.reason = "(other reasons)".to_owned();
        }
        let examples = self.newly_refused.entry(refusal).or_default();
        examples.count += 1;
        if examples.samples.len() < SAMPLES {
            let text = value.map_or("(a tombstone)".into(), String::from_utf8_lossy);
            examples.samples.push(excerpt(&text, SAMPLE_CHARS));
        }
    }
}
