//! Holds one partition's compaction stage to a naive model, over random records, tombstones, verdicts,
//! segment and buffer sizes, swaps, disk faults and power cuts.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use weirlog_abi::Fields;
use weirlog_abi::host::{self, Call, Verdict, Verdicts};
use weirlog_cluster::settings::{NodeConfig, Settings, TopicConfig};
use weirlog_cluster::{Assignment, Cleaners};
use weirlog_dedup::IdStore;
use weirlog_log::disk::MemoryDisk;
use weirlog_pipeline::{CleanerSpec, Pipeline, PipelineSpec, Policy, StageSpec};
use weirlog_records::{
    Batch, BatchBuilder, Codec, ModuleHash, NodeId, Offset, PartitionId, Timestamp, encode_body,
};
use weirlog_server::partition::{
    Haste, Moment, Now, Partition, PartitionError, Pen, Plan, Reads, Rules, Stages, Storage, Terms,
};
use weirlog_sim::Random;

const NODE: NodeId = NodeId(1);
const TOMBSTONE_MS: i64 = 1000;

/// A record's key, and its value unless it is a tombstone.
type Record = (Option<u8>, Option<u8>);
type Log = BTreeMap<i64, Record>;

/// A plugin that draws each record's verdict from its offset. Zero is one that passes every record.
#[derive(Clone, Copy)]
struct Dice(u64);

impl Dice {
    fn verdict(self, offset: i64) -> Verdict<'static> {
        let mut random = Random(self.0 ^ (offset as u64) << 20);
        let group = random.pick(&[None, None, None, Some(&[0][..]), Some(b"other"), Some(b"")]);
        let (rank, keep) = (random.below(4) as i64 - 2, random.pick(&[1, 2, 2, 3, u32::MAX]));
        match random.below(200) {
            _ if self.0 == 0 => Verdict::Pass,
            0 => Verdict::Fault("it trapped"),
            1..8 => Verdict::Reject("unreadable"),
            8..20 => Verdict::Drop,
            20..35 => Verdict::Keep,
            35..60 => Verdict::Pass,
            _ => Verdict::Rank { group, rank, keep },
        }
    }

    /// What a pass leaves, and whether a tombstone stays only for being young. Nothing after a fault.
    fn compact(self, log: &Log, purged: i64) -> Option<(Log, bool)> {
        let (mut left, mut has_young) = (log.clone(), false);
        let (mut groups, mut unread) = (BTreeMap::<Vec<u8>, Vec<_>>::new(), Vec::new());
        for (&at, &(key, value)) in log {
            let key = key.map(|key| vec![key]);
            let (group, rank, keep) = match self.verdict(at) {
                Verdict::Fault(_) => return None,
                Verdict::Pass => (key, at, 1),
                Verdict::Rank { group, rank, keep } => (group.map(Vec::from).or(key), rank, keep),
                other => {
                    left.retain(|held, _| *held != at || other != Verdict::Drop);
                    unread
                        .extend(key.filter(|_| matches!(other, Verdict::Reject(_))).zip(Some(at)));
                    continue;
                }
            };
            if let Some(group) = group {
                groups.entry(group).or_default().push((rank, at, keep, value.is_none()));
            }
        }
        for (group, mut members) in groups {
            let tombstone = members.iter().filter(|it| it.3).map(|it| it.1).max();
            let mut survivors = 0;
            members.sort();
            for (_, at, keep, _) in members.into_iter().rev() {
                let stays = if Some(at) == tombstone {
                    let is_held = unread.iter().any(|(key, before)| *key == group && *before < at);
                    has_young |= !is_held && at >= purged;
                    is_held || at >= purged
                } else {
                    let stays = Some(at) > tombstone && survivors < keep;
                    survivors += u32::from(stays);
                    stays
                };
                if !stays {
                    left.remove(&at);
                }
            }
        }
        Some((left, has_young))
    }
}

impl Policy for Dice {
    fn fields(&self) -> Fields {
        Fields::NONE
    }

    fn call(&self, _: Call<'_>, records: &[host::Record<'_>], out: &mut Verdicts) {
        out.clear();
        records.iter().for_each(|record| out.push(self.verdict(record.offset)));
    }
}

/// A partition with one replica, and the metadata that a cluster would keep for it.
struct Bench {
    disk: MemoryDisk,
    limits: NodeConfig,
    config: TopicConfig,
    assignment: Assignment,
    dice: Dice,
    now: Now,
    open: Option<(Partition, Pen)>,
}

impl Bench {
    fn new(segment_bytes: u64, cleaner_buffer_bytes: usize, dice: Dice) -> Bench {
        let none = Settings::new();
        let config = TopicConfig::resolve(&none, &none, 1);
        let mut bench = Bench {
            disk: MemoryDisk::default(),
            limits: NodeConfig { cleaner_buffer_bytes, ..NodeConfig::resolve(&none).unwrap() },
            config: TopicConfig { segment_bytes, delete_retention_ms: TOMBSTONE_MS, ..config },
            assignment: Assignment {
                replicas: vec![NODE],
                isr: vec![NODE],
                leader: Some(NODE),
                ..Assignment::default()
            },
            dice,
            now: Now { wall: Timestamp(1_000_000), monotonic_ms: 0 },
            open: None,
        };
        bench.start();
        bench
    }

    fn partition(&self) -> &Partition {
        &self.open.as_ref().unwrap().0
    }

    fn plan(&self) -> Arc<Plan> {
        let stage = StageSpec {
            plugin: String::new(),
            module: ModuleHash([0; 32]),
            config: String::new(),
            on_error: Default::default(),
            limits: Default::default(),
        };
        let spec = PipelineSpec {
            compaction: Some(CleanerSpec { stage, max_delete: None }),
            ..PipelineSpec::default()
        };
        let pipeline = Pipeline::load("t", &spec, &[0; 16], |_, _| Ok(Arc::new(self.dice)));
        Arc::new(Plan {
            config: self.config,
            partitions: 1,
            is_internal: false,
            version: Default::default(),
            stages: Stages::Ready(Arc::new(pipeline.unwrap())),
            cleaners: Cleaners { retention: false, compaction: Some(self.dice.0) },
            dead_letter_topics: Vec::new(),
        })
    }

    fn start(&mut self) {
        let options = weirlog_dedup::Options { memory_budget_bytes: 1 << 20 };
        let ids = IdStore::with_backend(redb::backends::InMemoryBackend::new(), options).unwrap();
        let storage = Storage::new(NODE, self.limits, Arc::new(self.disk.clone()), ids);
        let id = PartitionId { topic: Default::default(), index: Default::default() };
        self.open =
            Some(Partition::open(&storage, Path::new("t-0"), id, self.plan(), self.now).unwrap());
        self.assignment.leader_epoch.0 += 1;
        self.assign();
    }

    fn assign(&self) {
        self.partition().assign(self.plan(), &self.assignment, &BTreeMap::new(), self.now);
    }

    fn sync(&self) -> Result<(), PartitionError> {
        let partition = self.partition();
        Ok(partition.sync_job().map_or(Ok(()), |job| partition.sync(job, || self.now))?)
    }

    fn produce(&mut self, records: &[Record], codec: Codec) -> Log {
        let mut builder = BatchBuilder::default();
        for (at, (key, value)) in (0..).zip(records) {
            let (mut body, key, value) = (Vec::new(), key.map(|it| [it]), value.map(|it| [it]));
            encode_body(
                &mut body,
                key.as_ref().map(|it| &it[..]),
                value.as_ref().map(|it| &it[..]),
                std::iter::empty(),
            );
            builder.push(Offset(at), self.now.wall, &body);
        }
        let bytes = &builder.finish(codec, None).unwrap().to_vec();
        let (partition, pen) = self.open.as_mut().unwrap();
        let base = partition.produce(pen, bytes, Terms::ALL_REPLICAS, self.now).unwrap().base;
        self.sync().unwrap();
        (base.0..).zip(records.iter().copied()).collect()
    }

    /// One pass, in the server's order. It notes when the sieve is committed.
    fn clean(&mut self, is_committed: &mut bool) -> Result<(), PartitionError> {
        let (partition, pen) = self.open.as_mut().unwrap();
        let pass = partition.due_sifting(Haste::Now, self.now)?.unwrap();
        let findings = partition.sift(&pass, &[1; 16], |_| true)?;
        partition.write_sieve(pen, (&pass, &findings), self.now)?;
        self.sync()?;
        *is_committed = true;
        self.carry_out()?;
        self.assignment.cleaning = self.partition().sifted(&pass, &findings, self.now)?;
        self.assign();
        Ok(())
    }

    fn carry_out(&self) -> Result<(), PartitionError> {
        let partition = self.partition();
        while partition.seal_for_compaction()? {
            partition.capture(self.now)?.map_or(Ok(()), |it| partition.write_checkpoint(&it))?;
            // The checkpoint may have dropped a sieve along with all that it speaks of.
            if !partition.seal_for_compaction()? {
                break;
            }
            let mut pass = partition.begin_pass(&[1; 16], |_| true)?.expect("all is settled");
            while let Some(rewritten) = partition.rewrite(&mut pass, |_| true)? {
                partition.swap(rewritten)?;
            }
        }
        Ok(())
    }

    /// What a consumer reads, which must end where it is told that the log ends.
    fn read(&self) -> Log {
        let partition = self.partition();
        let (start, mut log) = (partition.start().unwrap(), Log::new());
        let mut next = start;
        while let Some(span) = partition.locate(next, None, Reads::Uncommitted).unwrap().span {
            let (bytes, mut scratch) = (span.read(0).unwrap(), Vec::new());
            let batch = Batch::parse(&bytes).unwrap();
            for record in batch.records(&mut scratch, usize::MAX).unwrap().map(Result::unwrap) {
                let at = batch.header().base_offset.0 + i64::from(record.offset_delta);
                log.insert(
                    at,
                    (record.body.key.map(|it| it[0]), record.body.value.map(|it| it[0])),
                );
            }
            next = batch.header().last_offset() + 1;
        }
        assert_eq!(
            partition.offset_at(Moment::Latest, None, Reads::Uncommitted).unwrap().unwrap().0,
            next
        );
        log.split_off(&start.0)
    }
}

/// Runs one seed, and says how many of its passes removed records, and how many were cut short.
fn run(seed: u64) -> [u32; 2] {
    let mut random = Random(seed);
    let (segment_bytes, buffer_bytes) =
        (random.pick(&[1, 300, 1000, 1 << 20]), random.pick(&[0, 400, 1 << 20]));
    let mut bench = Bench::new(segment_bytes, buffer_bytes, Dice(random.below(4) * seed));
    // The tombstones below an offset age from a time, under one plugin.
    let (mut model, mut aging, mut counts) = (Log::new(), None::<(u64, i64, i64)>, [0, 0]);
    for _ in 0..40 {
        bench.now.wall.0 += random.pick(&[0, 1, 400, TOMBSTONE_MS]);
        match random.below(12) {
            0 => {
                bench.dice = Dice(random.below(4) * seed);
                bench.assign();
            }
            1 if random.one_in(2) => {
                let start = model.keys().nth(random.below(4) as usize).map(|at| Offset(*at));
                bench.assignment.cleaning = bench.partition().delete_before(start).unwrap();
                bench.assign();
                model = model.split_off(&bench.assignment.cleaning.start.0);
            }
            2..6 => {
                let (now, dice) = (bench.now.wall.0, bench.dice);
                let mark = aging.filter(|(under, ..)| *under == dice.0);
                let aged = mark.filter(|(.., since)| now - since >= TOMBSTONE_MS);
                let expected = dice.compact(&model, aged.map_or(0, |(_, below, _)| below));
                let end = bench.partition().committed().unwrap().0;
                let mut spared = if random.one_in(2) { random.below(60) } else { u64::MAX };
                bench.disk.fail_when(move |_, _| {
                    spared = spared.saturating_sub(1);
                    spared == 0
                });
                let mut is_committed = false;
                let outcome = bench.clean(&mut is_committed);
                bench.disk.fail_when(|_, _| false);
                match (outcome, expected) {
                    (Err(PartitionError::StageFault(_)), None) => {}
                    (Ok(()), Some((left, has_young))) => {
                        counts[0] += u32::from(left != model);
                        model = left;
                        aging = mark
                            .filter(|_| aged.is_none())
                            .or(has_young.then_some((dice.0, end, now)));
                    }
                    (Err(PartitionError::Log(_)), expected) => {
                        counts[1] += 1;
                        bench.disk =
                            bench.disk.after_power_cut(|bound| random.below(bound as u64) as usize);
                        bench.start();
                        bench.carry_out().unwrap();
                        // A sieve that was not committed may have reached the disk, whole.
                        if is_committed || bench.read() != model {
                            model = expected.expect("a pass that faults writes nothing").0;
                        }
                    }
                    (outcome, expected) => {
                        panic!("seed {seed}: {outcome:?}, and the model has {expected:?}")
                    }
                }
            }
            _ => {
                let count = 1 + random.below(8);
                let mut record = |_| {
                    let (key, value) = (random.below(5) as u8, random.draw() as u8);
                    (
                        Some(key).filter(|_| !random.one_in(10)),
                        Some(value).filter(|_| !random.one_in(8)),
                    )
                };
                let records: Vec<_> = (0..count).map(&mut record).collect();
                model.extend(
                    bench.produce(&records, random.pick(&[Codec::None, Codec::Lz4, Codec::Snappy])),
                );
            }
        }
        assert_eq!(bench.read(), model, "seed {seed}");
    }
    counts
}

#[test]
fn the_cleaner_leaves_what_a_naive_model_does() {
    let counts: Vec<_> = crate::seeds::seeds().map(run).collect();
    let [removed, cut_short] = [0, 1].map(|which| counts.iter().map(|it| it[which]).sum::<u32>());
    println!("{removed} passes removed records, and {cut_short} were cut short");
    assert!(counts.len() < 10 || removed.min(cut_short) as usize > counts.len());
}

#[test]
fn a_pass_that_keeps_more_than_one_entry_can_name_is_carried_out_whole() {
    let mut bench = Bench::new(1 << 20, 1 << 20, Dice(0));
    let records: Vec<Record> = (0..50_000).map(|n| ((n % 7 == 0).then_some(1), Some(0))).collect();
    let mut model: Log = (0..3).flat_map(|_| bench.produce(&records, Codec::None)).collect();
    let last = model.iter().rfind(|(_, (key, _))| key.is_some()).map(|(at, _)| *at);
    model.retain(|at, (key, _)| key.is_none() || Some(*at) == last);
    bench.clean(&mut false).unwrap();
    assert_eq!(bench.partition().committed(), Some(Offset(150_002)), "there are two entries");
    assert!(bench.read() == model);
}

#[test]
fn compaction_never_joins_old_records_to_a_segment_that_would_keep_them_past_retention() {
    let mut bench = Bench::new(1 << 20, 1 << 20, Dice(0));
    let day_ms = 24 * 60 * 60 * 1000;
    bench.config =
        TopicConfig { segment_ms: day_ms, retention_ms: Some(3 * day_ms as u64), ..bench.config };
    bench.assign();
    bench.produce(&[(Some(1), Some(0)), (Some(2), Some(0))], Codec::None);
    bench.now.wall.0 += 2 * day_ms;
    let young = bench.produce(&[(Some(2), Some(1)), (Some(2), Some(2))], Codec::None);
    bench.clean(&mut false).unwrap();
    assert_eq!(bench.read().len(), 2);

    bench.now.wall.0 += 2 * day_ms;
    let rules = Rules { retention: true, compaction: false, haste: Haste::WhenDue };
    bench.assignment.cleaning = bench.partition().next_cleaning(rules, bench.now).unwrap();
    bench.assign();
    assert_eq!(bench.read(), young.into_iter().skip(1).collect());
}
