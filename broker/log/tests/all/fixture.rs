//! Random writes, and a naive account of what a log that holds them must answer.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use weirlog_log::disk::{Access, Disk, MemoryDisk};
use weirlog_log::inspect::{self, Report};
use weirlog_log::{
    Context, Entry, Log, LogError, Origin, Recovered, RollPolicy, Stretch, Trust, WindowClock,
};
use weirlog_records::{
    Append, BatchBuilder, Codec, LeaderEpoch, Marker, Offset, Parcel, PartitionId, PartitionIndex,
    PipelineVersion, Position, ProducerEpoch, ProducerId, ProducerStamp, RecordId, Sequence,
    Spooled, Tally, Timestamp, TopicId, WindowTime, encode_body,
};

pub const DIR: &str = "/logs/orders-0";
pub const PARTITION: PartitionId =
    PartitionId { topic: TopicId([7; 16]), index: PartitionIndex(0) };

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) % bound as u64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn bytes(&mut self, most: usize) -> Vec<u8> {
        vec![1 + self.below(255) as u8; 1 + self.below(most)]
    }
}

/// A write that the log accepted.
pub struct Write {
    pub entry: Entry,
    batch: Option<Vec<u8>>,
    records: Vec<(Offset, Timestamp)>,
    payloads: Vec<Vec<u8>>,
}

/// Makes writes and remembers them.
pub struct History {
    pub dice: Dice,
    pub writes: Vec<Write>,
    pub roll: RollPolicy,
    pub epoch: LeaderEpoch,
    pub journaled: bool,
    pub value_bytes: usize,
}

impl History {
    pub fn new(seed: u64, segment_bytes: u64) -> History {
        let roll = RollPolicy { segment_bytes, segment_ms: i64::MAX, jitter_ms: 0 };
        History {
            dice: Dice(seed),
            writes: Vec::new(),
            roll,
            epoch: LeaderEpoch(1),
            journaled: false,
            value_bytes: 900,
        }
    }

    pub fn end(&self) -> Offset {
        self.writes.last().map_or(Offset(0), |write| write.entry.end())
    }

    pub fn append(&mut self, log: &mut Log) -> Result<(), LogError> {
        let (base, journaled, dice) = (self.end(), self.journaled, &mut self.dice);
        let reserved = 1 + dice.below(4) as u32;
        let mut append = Append { reserved, ..Append::hole() };
        let (mut builder, mut records) = (BatchBuilder::default(), Vec::new());
        for offset in (0..reserved).map(|delta| base + delta.into()) {
            if !journaled || dice.one_in(2) {
                // Times rise on the whole, and often step back.
                let (time, mut body) =
                    (Timestamp(offset.0 * 10 + dice.below(200) as i64), Vec::new());
                encode_body(&mut body, None, Some(&dice.bytes(self.value_bytes)), [].into_iter());
                builder.push(offset, time, &body);
                records.push((offset, time));
                append
                    .ids
                    .extend(journaled.then(|| (RecordId(dice.below(usize::MAX) as u128), offset)));
            } else if dice.one_in(2) {
                let (awaited, payload) = (dice.one_in(2), dice.bytes(200));
                append.parcels.push(Parcel {
                    destination: PARTITION,
                    last_offset: offset,
                    awaited,
                    payload,
                });
            }
        }
        append.tally =
            Tally { received: reserved.into(), stored: records.len() as u64, ..Tally::default() };
        let stamp = ProducerStamp {
            id: ProducerId(3),
            epoch: ProducerEpoch(2),
            sequence: Sequence(base.0 as i32),
        };
        let (producer, commits) = (stamp.incarnation(), dice.one_in(2));
        let marker = Marker { producer, commits, coordinator_epoch: LeaderEpoch(6) };
        let (transaction, stamp) = (Origin::Transaction(stamp), dice.one_in(2).then_some(stamp));
        append.batch = builder.finish(Codec::None, stamp).map(|batch| {
            let first = batch.header().base_offset;
            batch.placed(first, self.epoch)
        });
        let cursor = Position { epoch: LeaderEpoch(4), offset: base };
        let stretch = Stretch { partition: PARTITION, from: Offset(3), end: base };
        let origins = [
            Origin::Producer(stamp),
            transaction,
            Origin::Marker(marker),
            Origin::Clock,
            Origin::Consumer,
            Origin::Fill(stretch),
            Origin::Redrive { letters: stretch, deleted: Offset(2) },
            Origin::Delivery { source: PARTITION, cursor, has_redriven: true },
        ];
        let window = WindowClock { now: WindowTime(9), horizon: WindowTime(5), window_ms: 4 };
        let context = Context {
            epoch: self.epoch,
            appended_at: records
                .iter()
                .map(|(_, time)| *time)
                .max()
                .unwrap_or(Timestamp(base.0 * 10)),
            origin: origins[if journaled { dice.below(origins.len()) } else { 0 }],
            pipeline: PipelineVersion(journaled.into()),
            window: if journaled { window } else { WindowClock::default() },
            journaled,
        };
        let batch = append.batch.as_ref().map(|batch| batch.to_vec());
        let payloads: Vec<_> = append.parcels.iter().map(|parcel| parcel.payload.clone()).collect();
        let ids = append.ids.clone();
        let entry = log.append(append, context, self.roll)?;
        assert_eq!((entry.base, entry.reserved, entry.context), (base, reserved, context));
        assert_eq!((&entry.ids, entry.leaving.len()), (&ids, payloads.len()));
        self.writes.push(Write { entry, batch, records, payloads });
        Ok(())
    }

    /// The payloads of the writes from `from` on.
    pub fn payloads(&self, from: Offset) -> impl Iterator<Item = (Spooled, &Vec<u8>)> {
        let writes = self.writes.iter().filter(move |write| write.entry.base >= from);
        writes.flat_map(|write| {
            write.entry.leaving.iter().map(|leaving| leaving.payload).zip(&write.payloads)
        })
    }

    /// Appends `count` writes, journaled from the middle on, and checkpoints with nothing delivered.
    pub fn fill(&mut self, log: &mut Log, count: usize) {
        for index in 0..count {
            self.journaled |= index >= count / 2;
            self.append(log).unwrap();
        }
        sync(log).unwrap();
        log.commit(log.end());
        let undelivered = self.payloads(Offset(0)).map(|(payload, _)| payload).collect();
        let checkpoint = log.checkpoint(Bytes::new(), undelivered, Offset(0)).unwrap();
        checkpoint.write().unwrap();
        log.checkpointed(&checkpoint).unwrap();
    }

    /// Compares at most `most` of the writes from the one that reserves `from`.
    pub fn check_entries(&self, log: &Log, from: Offset, most: usize) {
        let mut entries = log.entries(from).unwrap();
        let expected = self.writes.iter().filter(|write| write.entry.end() > from);
        for write in expected.map(Some).chain([None]).take(most) {
            let found = entries
                .read()
                .unwrap()
                .map(|(entry, batch)| (entry, batch.map(|batch| batch.to_vec())));
            assert_eq!(found, write.map(|write| (write.entry.clone(), write.batch.clone())));
        }
    }

    /// Compares reads at random offsets and times with a search from the start.
    pub fn check_reads(&mut self, log: &Log, rounds: usize) {
        self.check_reads_from(log, Offset(0), rounds);
    }

    pub fn check_reads_from(&mut self, log: &Log, from: Offset, rounds: usize) {
        let committed = || self.writes.iter().filter(|write| write.entry.end() <= log.committed());
        let records: Vec<_> = committed().flat_map(|write| write.records.iter().copied()).collect();
        assert_eq!(log.end(), self.end());
        assert_eq!(log.readable_end(), records.last().map_or(Offset(0), |(offset, _)| *offset + 1));
        assert_eq!(
            log.max_timestamp(),
            records.iter().map(|(_, time)| *time).max().unwrap_or(Timestamp::NONE)
        );
        for _ in 0..rounds {
            let offset = from + self.dice.below((log.end() - from) as usize + 1) as i64;
            let mut later = committed()
                .filter(|write| write.records.last().is_some_and(|last| last.0 >= offset));
            match log.scan_offset(offset).unwrap().map(|scan| scan.span_from(offset).unwrap()) {
                None => assert!(later.next().is_none()),
                Some(span) => {
                    let (first_batch_bytes, more_follows) =
                        (span.first_batch_bytes, span.more_follows);
                    let bytes = span.read(usize::MAX).unwrap();
                    let mut batches = later.map(|write| write.batch.as_deref().unwrap()).peekable();
                    assert_eq!(first_batch_bytes, batches.peek().unwrap().len());
                    let mut rest = &bytes[..];
                    while !rest.is_empty() {
                        rest = rest.strip_prefix(batches.next().unwrap()).unwrap();
                    }
                    assert_eq!(more_follows, batches.next().is_some());
                }
            }
            let time = Timestamp(offset.0 * 10 + self.dice.below(200) as i64);
            let found = log
                .scan_time(time, Offset(0))
                .unwrap()
                .and_then(|scan| scan.first_at(time, Offset(0)).unwrap());
            assert_eq!(found, records.iter().copied().find(|record| record.1 >= time));
            if let Some(write) = self.writes.iter().find(|write| write.entry.end() > offset) {
                assert_eq!(log.epoch_at(offset), Some(write.entry.context.epoch));
            }
            self.check_entries(log, offset, 3);
        }
    }
}

pub fn sync(log: &mut Log) -> Result<(), LogError> {
    if let Some(job) = log.sync_job() {
        log.synced_to(job.run()?);
    }
    Ok(())
}

pub fn open(disk: &MemoryDisk, trust: Trust) -> Result<Recovered, LogError> {
    Log::open(Arc::new(disk.clone()), Path::new(DIR), PARTITION, trust)
}

pub fn verify(disk: &MemoryDisk) -> Report {
    inspect::walk(Arc::new(disk.clone()), Path::new(DIR), |_, _| ControlFlow::Continue(())).unwrap()
}

/// The name and bytes of each file whose name has this ending.
pub fn files(disk: &MemoryDisk, ending: &str) -> Vec<(String, Vec<u8>)> {
    let read = |name: String| {
        let file = disk.open(&Path::new(DIR).join(&name), Access::Read).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read(&mut bytes, 0).unwrap();
        (name, bytes)
    };
    disk.list(Path::new(DIR))
        .unwrap()
        .into_iter()
        .filter(|name| name.ends_with(ending))
        .map(read)
        .collect()
}

/// Replaces a file's bytes, or removes it.
pub fn replace(disk: &MemoryDisk, name: &str, bytes: Option<&[u8]>) {
    let path = Path::new(DIR).join(name);
    let Some(bytes) = bytes else { return disk.remove(&path).unwrap() };
    let file = disk.open(&path, Access::Write).unwrap();
    file.truncate(0).unwrap();
    file.write(&[bytes], 0).unwrap();
}
