//! What a partition knows of transactions: which are open, and which of its records are aborted.
//!
//! An abort is listed for as long as any replica may hold its records, and is never shown to a consumer
//! once its marker may be gone: the consumer would then skip all that its producer wrote afterwards.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_records::{BatchHeader, Marker, Offset, ProducerId};

/// The most aborts that a partition lists. A transaction cannot begin until cleaning has made room.
pub const MAX_ABORTS: usize = 1_000_000;
/// A fetch ends at the marker of about this many aborts.
const ABORTS_PER_FETCH: usize = 1000;

/// A partition's transactions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    open: BTreeMap<ProducerId, Open>,
    /// Those whose markers may not be committed yet, with each marker's offset. A checkpoint has none.
    #[serde(skip)]
    ending: VecDeque<(Offset, Open)>,
    /// By their markers' offsets.
    aborts: VecDeque<Abort>,
    /// The offset after the last batch.
    records_end: Offset,
    swept: Sweep,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Open {
    /// The first offset that it reserved.
    began: Offset,
    /// The hole before its first stored record, if it has one.
    lead_in: Option<(Offset, Offset)>,
}

/// The aborts that a compaction stage has done with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Sweep {
    markers_below: Offset,
    /// The end of the sieve that said so.
    sieve_end: Offset,
}

/// A transaction that stored records, and was aborted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "AbortRow", into = "AbortRow")]
pub struct Abort {
    /// Its producer.
    pub producer: ProducerId,
    /// The offset of its first record.
    pub first: Offset,
    marker: Offset,
    /// No later abort has a record below this offset.
    stable: Offset,
}

/// There may be very many, so they are stored without the names of their fields.
type AbortRow = (ProducerId, Offset, Offset, Offset);

impl From<AbortRow> for Abort {
    fn from((producer, first, marker, stable): AbortRow) -> Abort {
        Abort { producer, first, marker, stable }
    }
}

impl From<Abort> for AbortRow {
    fn from(Abort { producer, first, marker, stable }: Abort) -> AbortRow {
        (producer, first, marker, stable)
    }
}

/// Some aborts, arranged to tell which batches are theirs.
#[derive(Clone, Debug, Default)]
pub struct Voided(Vec<Abort>);

impl From<Vec<Abort>> for Voided {
    fn from(mut aborts: Vec<Abort>) -> Voided {
        aborts.sort_unstable_by_key(|abort| (abort.producer, abort.marker));
        Voided(aborts)
    }
}

impl Voided {
    /// Whether a batch holds aborted records. A marker does not.
    pub fn contains(&self, batch: &BatchHeader) -> bool {
        let (producer, offset) = (batch.stamp.id, batch.last_offset());
        let next = self.0.partition_point(|it| (it.producer, it.marker) <= (producer, offset));
        batch.is_transactional()
            && !batch.is_control()
            && self.0.get(next).is_some_and(|it| it.producer == producer && it.first <= offset)
    }
}

impl Isolation {
    /// Notes a write at `base` that belongs to a producer's transaction, before its batch is [noted](Self::stored).
    pub fn wrote(&mut self, producer: ProducerId, base: Offset, batch: Option<&BatchHeader>) {
        let open = self.open.entry(producer).or_insert(Open { began: base, lead_in: None });
        open.lead_in = open.lead_in.or(batch.map(|batch| (self.records_end, batch.base_offset)));
    }

    /// Notes any batch.
    pub fn stored(&mut self, batch: &BatchHeader) {
        self.records_end = batch.last_offset() + 1;
    }

    /// Notes a marker at `offset`.
    pub fn ended(&mut self, marker: Marker, offset: Offset) {
        let Some(open) = self.open.remove(&marker.producer.id) else { return };
        self.ending.push_back((offset, open));
        if let Some((_, first)) = open.lead_in.filter(|_| !marker.commits) {
            let others = self.open.values().filter_map(|other| other.lead_in);
            let stable = others.map(|(_, first)| first).min().unwrap_or(offset + 1);
            self.aborts.push_back(Abort {
                producer: marker.producer.id,
                first,
                marker: offset,
                stable,
            });
        }
    }

    /// Lets go of what it kept for the markers below `committed`.
    pub fn commit(&mut self, committed: Offset) {
        while self.ending.pop_front_if(|(marker, _)| *marker < committed).is_some() {}
    }

    /// The first offset that a producer's open transaction reserved, if it has one.
    pub fn began(&self, producer: ProducerId) -> Option<Offset> {
        self.open.get(&producer).map(|open| open.began)
    }

    /// Whether a producer's open transaction has stored a record.
    pub fn has_records(&self, producer: ProducerId) -> bool {
        self.open.get(&producer).is_some_and(|open| open.lead_in.is_some())
    }

    /// Whether another transaction may begin.
    pub fn has_room(&self) -> bool {
        self.aborts.len() < MAX_ABORTS
    }

    /// The first offset reserved by a transaction that has no marker below `committed`.
    pub fn first_undecided(&self, committed: Offset) -> Option<Offset> {
        self.undecided(committed).map(|open| open.began).min()
    }

    /// The hole before the first record of such a transaction. Its start is the last stable offset as
    /// consumers are told it, and its end the real one.
    pub fn stable_end(&self, committed: Offset) -> Option<Range<Offset>> {
        let (start, end) = self.undecided(committed).filter_map(|open| open.lead_in).min()?;
        (end < committed).then_some(start..end)
    }

    fn undecided(&self, committed: Offset) -> impl Iterator<Item = &Open> {
        let ending = self.ending.iter().rev().take_while(move |(marker, _)| *marker >= committed);
        self.open.values().chain(ending.map(|(_, open)| open))
    }

    /// The aborts that a reader of these offsets must know of, and how far it may then read. That is
    /// short of the end if they are many.
    pub fn aborts_among(&self, offsets: Range<Offset>) -> (Vec<Abort>, Offset) {
        let (mut found, mut end) = (Vec::new(), offsets.end);
        let first = self.aborts.partition_point(|abort| abort.marker < offsets.start);
        for abort in self.aborts.range(first..) {
            if abort.first < end {
                found.push(*abort);
                if found.len() == ABORTS_PER_FETCH {
                    end = end.min(abort.marker + 1);
                }
            }
            if abort.stable >= end {
                break;
            }
        }
        (found, end)
    }

    /// Every abort that is listed.
    pub fn aborts(&self) -> Vec<Abort> {
        self.aborts.iter().copied().collect()
    }

    /// Forgets the aborts whose markers are below `offset`. No replica may have a readable record of theirs.
    pub fn forget_below(&mut self, offset: Offset) {
        while self.aborts.pop_front_if(|abort| abort.marker < offset).is_some() {}
    }

    /// Notes a sieve that may remove the markers below an offset. An earlier one removed their records.
    pub fn sweep(&mut self, markers_below: Offset, sieve_end: Offset) {
        if self.aborts.front().is_some_and(|abort| abort.marker < markers_below) {
            self.forget_below(markers_below);
            self.swept = Sweep { markers_below, sieve_end };
        }
    }

    /// Until the sieves below this offset are carried out, there may be aborted records that are not listed.
    pub fn swept_by(&self) -> Offset {
        self.swept.sieve_end
    }

    /// Goes back to `floor`, so that the writes from there can be noted again. The last batch before it
    /// ends at `records_end`. A transaction that commits above it needs no memory of its beginning.
    pub fn rewind(&mut self, floor: Offset, records_end: Offset) {
        self.open.retain(|_, open| open.began < floor);
        while let Some(Abort { producer, first, .. }) =
            self.aborts.pop_back_if(|it| it.marker >= floor)
        {
            if first < floor {
                self.open.insert(producer, Open { began: first, lead_in: Some((first, first)) });
            }
        }
        (self.ending, self.records_end) = (VecDeque::new(), records_end);
    }

    /// Takes over the earlier aborts from a replica that skips ahead. It may keep records of theirs that
    /// its leader has removed.
    pub fn inherit(&mut self, behind: &Isolation) {
        let known_from = self.aborts.front().map_or(Offset(i64::MAX), |abort| abort.marker);
        let missing = self.swept.markers_below..known_from;
        for abort in behind.aborts.iter().rev().filter(|abort| missing.contains(&abort.marker)) {
            self.aborts.push_front(*abort);
        }
    }
}
