//! A leader's pass of the compaction stage: it shows every record to the plugin once, finds those that
//! go, and journals the result as a [sieve](super::sieve).
//!
//! The steps are: [`Partition::due_sifting`]; [`Partition::sift`]; [`Partition::write_sieve`]; and once
//! that is carried out, [`Partition::sifted`] for the metadata. If that last is lost, the pass is repeated.

use std::ops::Range;

use roaring::RoaringTreemap;
use weirlog_abi::Kind;
use weirlog_abi::host::{Verdict, Verdicts};
use weirlog_cluster::settings::TopicConfig;
use weirlog_cluster::{Cleaning, Mark, Sifted, Voided};
use weirlog_log::Origin;
use weirlog_pipeline::Cleaner;
use weirlog_records::{Append, Batch, BatchHeader, LeaderEpoch, Offset};

use super::Amount;
use super::batches::{OVERTAKEN, Pace, unreadable};
use super::cleaning::{Haste, age_ms, check_cap, compactable};
use super::ranking::{Ranking, Role};
use super::sieve::Sieve;
use super::{Now, Partition, PartitionError, Pen, Receipt, State};

/// How many of the records that go are remembered, to be shown.
const SAMPLES: usize = 3;
/// The offsets that stay take a bit each, or two bytes where they are far apart. They may take this
/// much, or as much as the buffer.
const KEPT_BYTES: usize = 64 << 20;
const KEPT_CHECK_RECORDS: u64 = 1 << 20;
/// A replica that is left behind by a pass copies everything again. So passes wait for one that is
/// catching up, until the log is ten times its compacted size or `max.compaction.lag.ms` has passed.
const DIRTY_RATIO_WITH_NEWCOMER: f64 = 0.9;

/// A pass that is due.
pub struct Sifting {
    cleaner: Cleaner,
    epoch: LeaderEpoch,
    offsets: Range<Offset>,
    /// The tombstones and markers below this offset go.
    purged: Offset,
    /// What the metadata is to say afterwards.
    next: Sifted,
}

impl Sifting {
    /// The offset below which it judges every record.
    pub(crate) fn end(&self) -> Offset {
        self.offsets.end.max(self.offsets.start)
    }
}

/// What a pass has found.
#[derive(Default)]
pub struct Findings {
    sieve: Sieve,
    has_young_tombstone: bool,
    pub(crate) going: Amount,
    /// The first few records that go.
    pub(crate) samples: Vec<Offset>,
    /// How many records the plugin could not read, and why not the first.
    unread: Option<(u64, String)>,
}

impl Findings {
    fn lose(&mut self, offset: Offset, size_bytes: u32) {
        self.sieve.kept.remove(offset.0.cast_unsigned());
        self.sieve.offsets.end = self.sieve.offsets.end.max(offset + 1);
        self.going += Amount { records: 1, bytes: size_bytes.into() };
        self.samples.insert(self.samples.partition_point(|earlier| *earlier < offset), offset);
        self.samples.truncate(SAMPLES);
    }

    /// What an operator should know of the records that were kept unread.
    pub(crate) fn remark(&self) -> Option<String> {
        let (count, first) = self.unread.as_ref()?;
        Some(format!(
            "the plugin cannot read {count} of the records, which are kept; the first is {first}"
        ))
    }
}

impl Partition {
    /// On a leader, the pass to run now, if one is due.
    pub fn due_sifting(&self, haste: Haste, now: Now) -> Result<Option<Sifting>, PartitionError> {
        let state = self.state()?;
        let Some(stage) = state.plan.cleaners.compaction else { return Ok(None) };
        let (done, mut config, log) = (state.choice()?, state.plan.config, &state.log);
        // A sieve names all that stays, so it must come after every earlier removal.
        if !state.is_compacted() {
            return Err(PartitionError::Busy("an earlier compaction is still being carried out"));
        }
        // Another plugin may group records otherwise, so it judges them all, and tombstones age anew.
        let mut next = Sifted { serial: done.sifted.serial + 1, stage, ..Sifted::default() };
        if done.sifted.stage == stage {
            (next.end, next.aging) = (done.sifted.end, done.sifted.aging);
        }
        let has_aged = age_ms(next.aging.at, now.wall) >= config.delete_retention_ms;
        let purged = if has_aged { std::mem::take(&mut next.aging).offset } else { Offset(0) };

        let segments: Vec<_> = log.segments().filter(|s| s.offsets.end > done.dropped).collect();
        let has_newcomer = state.leadership()?.isr.has_newcomer(now.monotonic_ms);
        if has_newcomer {
            let ratio = config.min_cleanable_dirty_ratio.max(DIRTY_RATIO_WITH_NEWCOMER);
            config = TopicConfig { min_cleanable_dirty_ratio: ratio, ..config };
        }
        let from = next.end;
        if let Some(ripe) = compactable(&segments, from, &config, haste, now.wall) {
            // A segment cannot be rewritten until all of it is settled, and would hold up the whole sieve.
            let limit = ripe.min(state.settled());
            let ends = segments.iter().map(|segment| segment.offsets.end);
            next.end = ends.filter(|end| *end <= limit).fold(from, Offset::max);
        }
        let has_news = segments.iter().any(|segment| {
            segment.records > 0 && segment.records_end > from && segment.offsets.start < next.end
        });
        let purges = purged > Offset(0) && !has_newcomer;
        if !(has_news && next.end > from || purges || haste != Haste::WhenDue) {
            return Ok(None);
        }
        state.check_can_commit(now)?;
        let cleaner = state.plan.cleaner(Kind::Compaction)?.capped(haste != Haste::Forced);
        Ok(Some(Sifting {
            cleaner,
            epoch: done.epoch,
            offsets: done.start..next.end,
            purged,
            next,
        }))
    }

    /// Runs a pass, with groups hashed under `secret`. It changes nothing, and blocks.
    pub fn sift(
        &self,
        pass: &Sifting,
        secret: &[u8; 16],
        goes_on: impl Pace,
    ) -> Result<Findings, PartitionError> {
        let goes_on = |bytes| self.state().is_ok_and(|state| state.wants(pass)) && goes_on(bytes);
        self.find_losers(&pass.cleaner, pass.offsets.clone(), pass.purged, secret, goes_on)
    }

    /// Journals what a pass has found, unless its leadership or its stage has been replaced.
    pub fn write_sieve(
        &self,
        pen: &mut Pen,
        (pass, findings): (&Sifting, &Findings),
        now: Now,
    ) -> Result<Receipt, PartitionError> {
        self.make_do(pen)?;
        let state = self.state()?;
        let basis = state.basis()?;
        if !state.wants(pass) {
            return Err(OVERTAKEN);
        }
        // The next leader would withhold records until the sieve was committed.
        state.check_can_commit(now)?;
        drop(state);
        let mut receipt = basis.receipt(basis.base);
        for (end, sieve) in findings.sieve.encode() {
            let origin =
                Origin::Sieve { reach: findings.sieve.offsets.end, purged: pass.purged.min(end) };
            receipt = self.write(pen, Append { sieve, ..Append::hole() }, origin, &basis, now)?;
        }
        Ok(receipt)
    }

    /// What to tell the controller once a pass's sieve has been carried out.
    pub fn sifted(
        &self,
        pass: &Sifting,
        findings: &Findings,
        now: Now,
    ) -> Result<Cleaning, PartitionError> {
        let (done, mut sifted) = (self.state()?.choice()?, pass.next);
        if done.epoch != pass.epoch {
            return Err(PartitionError::NotLeader);
        }
        if sifted.aging.offset == Offset(0) && findings.has_young_tombstone {
            sifted.aging = Mark { offset: sifted.end, at: now.wall };
        }
        Ok(Cleaning { sifted, ..done })
    }

    /// What `cleaner` would remove among these offsets. A fault, or more than its cap, is an error.
    pub(crate) fn find_losers(
        &self,
        cleaner: &Cleaner,
        offsets: Range<Offset>,
        purged: Offset,
        secret: &[u8; 16],
        goes_on: impl Pace,
    ) -> Result<Findings, PartitionError> {
        let (voided, state) = (self.voided()?, self.state()?);
        let (generation, rewrites) = (state.generation, state.log.rewrites());
        let buffer_bytes = self.limits.cleaner_buffer_bytes;
        let mut reading = Reading {
            cleaner,
            offsets: offsets.clone(),
            voided,
            purged,
            readable_end: state.log.readable_end(),
            ranking: Ranking::new(secret, buffer_bytes, state.log.scratch()),
            findings: Findings::default(),
            judged: 0,
            max_kept_bytes: buffer_bytes.max(KEPT_BYTES),
            scratch: Vec::new(),
            verdicts: Verdicts::default(),
        };
        drop(state);
        let pace = |bytes| if goes_on(bytes) { Ok(()) } else { Err(OVERTAKEN) };
        let read = self.read_batches(Offset(0)..offsets.end, generation, &goes_on, |batch| {
            reading.take(batch, &pace).map(|()| batch.header().last_offset() < offsets.end)
        });
        self.state()?.check_rewrites(rewrites).and(read)?;

        let Reading { ranking, mut findings, judged, .. } = reading;
        findings.has_young_tombstone |=
            ranking.finish(purged, |offset, bytes| findings.lose(offset, bytes), &pace)?;
        check_cap(cleaner, findings.going.records, judged)?;
        Ok(findings)
    }
}

impl State {
    /// Whether the leadership and the stage that a pass began under still stand.
    fn wants(&self, pass: &Sifting) -> bool {
        self.check_epoch(Some(pass.epoch)).is_ok()
            && self.plan.cleaners.compaction == Some(pass.next.stage)
    }
}

/// A pass, while it reads the log.
struct Reading<'a> {
    cleaner: &'a Cleaner,
    offsets: Range<Offset>,
    voided: Voided,
    purged: Offset,
    readable_end: Offset,
    ranking: Ranking,
    findings: Findings,
    judged: u64,
    max_kept_bytes: usize,
    scratch: Vec<u8>,
    verdicts: Verdicts,
}

impl Reading<'_> {
    /// No plugin sees an aborted batch, which goes, or a marker, which ages as a tombstone does. The
    /// log's last marker stays, so that its end does not move back.
    fn take_unjudged(&mut self, batch: &BatchHeader) {
        let (offset, sieve) = (batch.last_offset(), &mut self.findings.sieve);
        let is_last = offset + 1 >= self.readable_end;
        if offset >= self.offsets.end {
            return;
        }
        if batch.is_control() && (offset >= self.purged || is_last) {
            sieve.kept.insert(offset.0.cast_unsigned());
            self.findings.has_young_tombstone |= !is_last;
        } else {
            sieve.offsets.end = sieve.offsets.end.max(offset + 1);
        }
    }

    fn take(
        &mut self,
        batch: &Batch<'_>,
        pace: &impl Fn(usize) -> Result<(), PartitionError>,
    ) -> Result<(), PartitionError> {
        if batch.header().is_control() || self.voided.contains(batch.header()) {
            self.take_unjudged(batch.header());
            return Ok(());
        }
        let (header, findings) = (batch.header(), &mut self.findings);
        let size_bytes = (header.size_bytes / header.record_count.max(1) as usize) as u32;
        // A stored batch was held to a limit when it was written.
        let records = batch.records(&mut self.scratch, usize::MAX).map_err(unreadable)?;
        let mut records = records.collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
        records.retain(|record| self.offsets.contains(&header.offset_of(record)));
        if header.base_offset < self.offsets.start {
            // Records that are deleted win nothing, and the sieve clears their bytes away.
            findings.sieve.offsets.end = self.offsets.start.min(header.last_offset() + 1);
        }
        self.cleaner.rank(header.base_offset, &records, &mut self.verdicts);

        let mut verdicts = self.verdicts.iter();
        for record in &records {
            let (offset, key) = (header.offset_of(record), record.body.key);
            findings.sieve.kept.insert(offset.0.cast_unsigned());
            let rival = |rank, keep| match record.body.value {
                Some(_) => Role::Rival { rank, keep },
                None => Role::Tombstone,
            };
            let (group, role) = match verdicts.next() {
                Some(Verdict::Pass) => (key, rival(offset.0, 1)),
                Some(Verdict::Rank { group, rank, keep: keep @ 1.. }) => {
                    (group.or(key), rival(rank, keep))
                }
                Some(Verdict::Keep) => continue,
                Some(Verdict::Drop) => {
                    findings.lose(offset, size_bytes);
                    continue;
                }
                Some(Verdict::Reject(why)) => {
                    findings
                        .unread
                        .get_or_insert_with(|| (0, format!("at offset {offset}: {why}")))
                        .0 += 1;
                    (key, Role::Unread)
                }
                Some(Verdict::Fault(cause)) => return Err(fault(offset, cause)),
                _ => return Err(fault(offset, "the plugin gave no usable verdict")),
            };
            // A record with no group has no rival.
            if let Some(group) = group {
                let lose = |offset, bytes| findings.lose(offset, bytes);
                self.ranking.push((group, role), (offset, size_bytes), lose, pace)?;
            }
        }
        let before = self.judged;
        self.judged += records.len() as u64;
        if before / KEPT_CHECK_RECORDS < self.judged / KEPT_CHECK_RECORDS {
            check_room(&findings.sieve.kept, self.max_kept_bytes)?;
        }
        Ok(())
    }
}

fn fault(offset: Offset, cause: &str) -> PartitionError {
    PartitionError::StageFault(format!("at offset {offset}, {cause}"))
}

fn check_room(kept: &RoaringTreemap, max_bytes: usize) -> Result<(), PartitionError> {
    if kept.serialized_size() <= max_bytes {
        return Ok(());
    }
    Err(PartitionError::Unavailable(format!(
        "the partition's offsets take more than {max_bytes} bytes; raise log.cleaner.dedupe.buffer.size"
    )))
}
