//! The leader's writes. An id, a sequence or a cursor is remembered only after its append succeeded.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use weirlog_cluster::{Admission, SequenceError};
use weirlog_log::{Context, Entry, Origin, RollPolicy, WindowClock};
use weirlog_pipeline::{Delivery, Pipeline};
use weirlog_records::{
    Append, Batch, BatchHeader, Codec, LeaderEpoch, Offset, PipelineVersion, Position, ProducerId,
    Timestamp, WindowTime,
};

use super::intake::{self, MAX_JUDGED_RECORDS};
use super::{Now, Partition, PartitionError, Pen, Plan, Rejection, Shipment, Stages, State, Terms};

/// An idle window's clock moves on this many times a window, so ids outlive it by at most that share.
const CLOCK_STEPS: u64 = 16;
const MIN_CLOCK_STEP_MS: u64 = 1000;
/// Producers that wait for no commit would otherwise fill memory while the watermark stands still.
const MAX_UNCOMMITTED_WRITES: usize = 50_000;
/// The most that a quick codec is given on a network thread.
pub(super) const LIGHT_BYTES: usize = 128 << 10;

/// The offsets that a write reserved, and the leadership that reserved them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// The leadership.
    pub epoch: LeaderEpoch,
    /// The first offset.
    pub base: Offset,
    /// The offset after the last.
    pub end: Offset,
    /// The time that its records were given, if the topic uses LogAppendTime.
    pub log_append_time: Option<Timestamp>,
}

impl Receipt {
    /// The same, but settled as soon as it is committed, whatever has yet to land.
    pub fn for_commit(self) -> Receipt {
        Receipt { base: self.end, ..self }
    }
}

/// What a write was prepared under. If either has changed by the append, it is prepared again.
pub(super) struct Basis {
    pub plan: Arc<Plan>,
    pub epoch: LeaderEpoch,
    pub base: Offset,
}

impl Basis {
    /// Stands for the earlier writes from `from` on, which a later leader might yet cut.
    pub fn receipt(&self, from: Offset) -> Receipt {
        Receipt { epoch: self.epoch, base: from, end: self.base, log_append_time: None }
    }
}

impl Partition {
    /// Whether [`Partition::produce`] is quick for these bytes, unless they decompress to a great
    /// many: it has no slow codec to run and nothing to judge.
    pub fn is_light(&self, bytes: &[u8]) -> bool {
        let codec = BatchHeader::parse(bytes).and_then(|header| header.codec());
        let is_slow = codec
            .is_ok_and(|it| it != Codec::None && (!it.is_quick() || bytes.len() > LIGHT_BYTES));
        let is_plain = |state: &State| matches!(state.plan.pipeline(), Ok(None));
        !is_slow && self.state().is_ok_and(|it| is_plain(&it) && it.lacks_ids_from.is_none())
    }

    /// Whether its next write as leader must first find its ids again, which may take a while.
    pub fn lacks_ids(&self) -> bool {
        self.state().is_ok_and(|state| state.lacks_ids_from.is_some())
    }

    /// Whether this replica leads, and holds all that the batch's producer sent before it.
    pub fn has_all_before(&self, header: &BatchHeader) -> bool {
        let (Some(stamp), Ok(state)) = (header.producer(), self.state()) else { return false };
        state.leadership().is_ok()
            && state.ledger.producers.has_all_before(stamp, header.record_count)
    }

    /// Takes a producer's batch. A retry runs no plugin, and gets the receipt of the first try.
    pub fn produce(
        &self,
        pen: &mut Pen,
        bytes: &[u8],
        terms: Terms,
        now: Now,
    ) -> Result<Receipt, PartitionError> {
        self.make_do(pen)?;
        let basis = self.state()?.basis()?;
        let config = &basis.plan.config;
        let batch = intake::check_batch(bytes, terms, config)?;
        let (header, origin) = (*batch.header(), Origin::of(&batch));
        if let Some(receipt) = self.admit(&header, terms, now)? {
            return Ok(receipt);
        }
        let pipeline = basis.plan.pipeline()?;
        if pipeline.is_some() && header.record_count > MAX_JUDGED_RECORDS {
            return Err(Rejection::TooManyRecords(header.record_count).into());
        }
        let append = match pipeline {
            Some(pipeline) => self.judge(pen, pipeline, &batch, &basis, now)?,
            None => {
                let mut scratch = Vec::new();
                let limit = self.limits.decompressed_max_bytes.min(terms.decompressed_max_bytes);
                let records = batch.records(&mut scratch, limit).map_err(Rejection::from)?;
                let max_timestamp = intake::check_records(records, config, now.wall, drop)?;
                Append::whole(
                    batch.with_max_timestamp(max_timestamp).placed(basis.base, basis.epoch),
                )
            }
        };
        self.write(pen, append, origin, &basis, now)
    }

    /// Takes parcels from another partition's outbox, and skips those that it already has. Once the
    /// receipt is committed, the source may forget all up to the cursor.
    pub fn deliver(
        &self,
        pen: &mut Pen,
        shipment: &Shipment,
        now: Now,
    ) -> Result<(Position, Receipt), PartitionError> {
        self.make_do(pen)?;
        let (basis, taken) = {
            let state = self.state()?;
            (state.basis()?, state.ledger.cursors.get(shipment.source))
        };
        let parcels = &shipment.parcels
            [shipment.parcels.partition_point(|(position, _)| Some(*position) <= taken)..];
        if parcels.is_empty() {
            return Ok((taken.unwrap_or_default(), basis.receipt(basis.base)));
        }
        let delivery = Delivery::unpack(parcels.iter().map(|(_, payload)| &payload[..]))
            .map_err(|malformed| PartitionError::Unavailable(malformed.to_string()))?;
        let cursor = parcels[delivery.parcels() - 1].0;
        let fresh = pen.screen(&delivery.ids(), None)?;
        let (source, has_redriven) = (shipment.source, delivery.has_redriven());
        let append = delivery.into_append(&fresh, basis.base);
        let origin = Origin::Delivery { source, cursor, has_redriven };
        Ok((cursor, self.write(pen, append, origin, &basis, now)?))
    }

    /// Journals the window's time if an idle spell has left it behind, since ids expire by that alone.
    /// Says whether it wrote.
    pub fn keep_time(&self, pen: &mut Pen, now: Now) -> Result<bool, PartitionError> {
        self.make_do(pen)?;
        let state = self.state()?;
        let (basis, journaled, live) = (state.basis(), state.log.window(), state.window_clock(now));
        drop(state);
        // Each call gives back some memory.
        pen.window.expire(journaled.horizon);
        let step_ms = (live.window_ms / CLOCK_STEPS).max(MIN_CLOCK_STEP_MS);
        let can_expire = live.window_ms > 0 && !pen.window.is_empty();
        match basis {
            Ok(basis) if live.now.0 - journaled.now.0 >= step_ms && can_expire => {
                self.write(pen, Append::hole(), Origin::Clock, &basis, now).map(|_| true)
            }
            _ => Ok(false),
        }
    }

    /// Decides whether a batch may be appended now. A receipt means that it was before.
    fn admit(
        &self,
        header: &BatchHeader,
        terms: Terms,
        now: Now,
    ) -> Result<Option<Receipt>, PartitionError> {
        let mut state = self.state()?;
        state.check_transaction(header, terms.voucher)?;
        let admission = header
            .producer()
            .map(|stamp| state.ledger.producers.check(stamp, header.record_count))
            .transpose();
        // Producers expire at a checkpoint, and a partition that takes no write would never have one.
        state.changed |= admission == Err(SequenceError::TooManyProducers);
        if let Err(gap @ SequenceError::OutOfOrder { sent, expected }) = admission
            && expected.precedes(sent)
            && state.forgives_gap(header.stamp.id)
        {
            return Err(PartitionError::Unavailable(gap.to_string()));
        }
        let leadership = state.leadership()?;
        if let Some(Admission::Retry(base)) = admission? {
            let (epoch, end) = (leadership.epoch, base + header.record_count.into());
            let mut log_append_time = None;
            if state.plan.config.log_append_time && base >= state.log.floor() {
                let mut entries = state.log.entries(base)?;
                log_append_time = entries.read()?.map(|(entry, _)| entry.context.appended_at);
            }
            return Ok(Some(Receipt { epoch, base, end, log_append_time }));
        }
        if header.is_transactional()
            && state.ledger.outbox.held_bytes() >= self.limits.transactions_held_max_bytes
        {
            return Err(PartitionError::Busy(
                "open transactions hold weirlog.transactions.held.max.bytes for other partitions; commit more often",
            ));
        }
        self.check_pressure(&state, terms.all_replicas, now).map(|()| None)
    }

    /// Pushes back a write that could not be committed, or whose parcels would find no room.
    pub(super) fn check_pressure(
        &self,
        state: &State,
        all_replicas: bool,
        now: Now,
    ) -> Result<(), PartitionError> {
        if all_replicas {
            state.check_can_commit(now)?;
        }
        if state.ledger.outbox.weight_bytes() >= self.limits.outbox_max_bytes {
            return Err(PartitionError::Busy(
                "the outbox is full: a partition or dead-letter topic is not taking records",
            ));
        }
        Ok(())
    }

    fn judge<'b>(
        &self,
        pen: &mut Pen,
        pipeline: &Pipeline,
        batch: &'b Batch<'_>,
        basis: &Basis,
        now: Now,
    ) -> Result<Append<'b>, PartitionError> {
        let (plan, count) = (&basis.plan, batch.header().record_count as usize);
        if pipeline.window_ms().is_some() {
            pen.check_room(count)?;
        }
        let (mut scratch, mut records) = (Vec::new(), Vec::with_capacity(count));
        let codec = batch.header().codec().map_err(Rejection::from)?;
        let unchecked = batch
            .records(&mut scratch, self.limits.decompressed_max_bytes)
            .map_err(Rejection::from)?;
        let max_timestamp = intake::check_records(unchecked, &plan.config, now.wall, |record| {
            records.push(record)
        })?;

        let dead_letter_partitions = &plan.dead_letter_partitions(self.id.index);
        let source = plan.source(self.id, basis.base, dead_letter_partitions);
        let judged = pipeline
            .judge(&records, source)
            .map_err(|fault| PartitionError::Unavailable(fault.to_string()))?;
        let own = batch.header().is_transactional().then_some(batch.header().stamp.id);
        let fresh = pen.screen(&judged.local_ids(), own)?;
        let whole =
            batch.borrowed().with_max_timestamp(max_timestamp).placed(basis.base, basis.epoch);
        Ok(judged.into_append(whole, codec, &fresh, now.wall))
    }

    pub(super) fn write(
        &self,
        pen: &mut Pen,
        mut append: Append<'_>,
        origin: Origin,
        basis: &Basis,
        now: Now,
    ) -> Result<Receipt, PartitionError> {
        let log_append_time = basis.plan.config.log_append_time.then_some(now.wall);
        if let Some(time) = log_append_time {
            append.batch = append.batch.map(|batch| batch.with_log_append_time(time));
        }
        let mut state = self.state()?;
        let is_judged =
            !matches!(origin, Origin::Delivery { .. } | Origin::Clock | Origin::Marker(_));
        if state.leadership()?.epoch != basis.epoch
            || is_judged && !Arc::ptr_eq(&state.plan, &basis.plan)
        {
            return Err(PartitionError::Busy(
                "the topic changed while the batch was being checked",
            ));
        }
        if state.log.uncommitted_writes() >= MAX_UNCOMMITTED_WRITES {
            return Err(PartitionError::Busy("too many writes are waiting to be committed"));
        }
        let is_all_in_its_batch = match origin {
            Origin::Producer(_) | Origin::Transaction(_) => true,
            Origin::Marker(_) => append.batch.is_some() && append.reserved == 1,
            _ => false,
        };
        let context = Context {
            epoch: basis.epoch,
            appended_at: now.wall,
            origin,
            pipeline: basis.plan.version,
            window: state.window_clock(now),
            journaled: !is_all_in_its_batch || !matches!(basis.plan.stages, Stages::None),
        };
        let entry = state.append(append, context, now)?;
        drop(state);
        pen.remember(&entry);
        Ok(Receipt { epoch: basis.epoch, base: entry.base, end: entry.end(), log_append_time })
    }

    /// Stands for every write so far.
    pub fn receipt_so_far(&self) -> Result<Receipt, PartitionError> {
        Ok(self.state()?.basis()?.receipt(Offset(0)))
    }

    /// An offset from which no write is judged by a version before this. It stays put through a
    /// leadership, or one who waits for the writes below might wait for ever new transactions.
    pub fn judged_from(&self, version: PipelineVersion) -> Result<Offset, PartitionError> {
        let mut state = self.state()?;
        let basis = state.basis()?;
        basis.plan.pipeline_of(version)?;
        let known = &mut state.leadership.as_mut().ok_or(PartitionError::NotLeader)?.judged_from;
        known.take_if(|(earlier, _)| *earlier != version);
        Ok(known.get_or_insert((version, basis.base)).1)
    }

    /// Whether a write may be acknowledged: for `all_replicas`, once it is committed and the records
    /// that it moved are too. It fails if the leadership that made the write is over.
    pub fn is_settled(&self, receipt: Receipt, all_replicas: bool) -> Result<bool, PartitionError> {
        let state = self.state()?;
        if state.leadership()?.epoch != receipt.epoch {
            return Err(PartitionError::NotLeader);
        }
        Ok(match all_replicas {
            true => {
                receipt.end <= state.log.committed()
                    && state.ledger.outbox.has_landed(receipt.base..receipt.end)
            }
            false => receipt.end <= state.reportable(),
        })
    }
}

impl State {
    /// Whether a producer that skips a batch is only asked to try again. That is so once, if it has come
    /// from another leader: librdkafka may then send a later batch ahead of one that timed out there.
    /// Called out of order, it would renumber what it has in flight, and that would be stored twice.
    fn forgives_gap(&mut self, producer: ProducerId) -> bool {
        let Some(leadership) = &mut self.leadership else { return false };
        let last = self.ledger.producers.last_base(producer);
        last.is_some_and(|base| self.log.epoch_at(base) < Some(leadership.epoch))
            && leadership.isr.followers().next().is_some()
            && leadership.forgiven.insert(producer)
    }

    /// Refuses a write that could not be committed now.
    pub(super) fn check_can_commit(&self, now: Now) -> Result<(), PartitionError> {
        let too_few = PartitionError::Busy("fewer replicas are in sync than min.insync.replicas");
        self.leadership()?.isr.can_commit(now.monotonic_ms).then_some(()).ok_or(too_few)
    }

    /// The one way into the log, for a leader and a follower alike. The caller then has the window follow.
    pub(super) fn append(
        &mut self,
        append: Append<'_>,
        context: Context,
        now: Now,
    ) -> Result<Entry, PartitionError> {
        if self.is_disk_full.load(Relaxed) {
            return Err(PartitionError::DiskFull);
        }
        let config = &self.plan.config;
        // Only sealed segments are compacted, so none may stay open for longer than the lag allows.
        let compacts = config.compacted || self.plan.cleaners.compaction.is_some();
        let lag_ms = if compacts { config.max_compaction_lag_ms } else { i64::MAX };
        let segment_ms = config.segment_ms.min(lag_ms);
        let jitter_ms = config.segment_jitter_ms.min(segment_ms);
        let roll = RollPolicy { segment_bytes: config.segment_bytes, segment_ms, jitter_ms };
        let batch = append.batch.as_ref().map(|batch| *batch.header());
        let entry = self.log.append(append, context, roll)?;
        self.ledger.follow(&entry, batch.as_ref(), now.wall);
        self.ledger.isolation.commit(self.log.committed());
        self.changed = true;
        self.advance(now);
        Ok(entry)
    }

    pub(super) fn basis(&self) -> Result<Basis, PartitionError> {
        Ok(Basis { plan: self.plan.clone(), epoch: self.leadership()?.epoch, base: self.log.end() })
    }

    /// The window's clock as the next write will journal it.
    fn window_clock(&self, now: Now) -> WindowClock {
        let last = self.log.window();
        let Some(leadership) = &self.leadership else { return last };
        let (origin, origin_ms) = leadership.clock_origin;
        let time = last.now.max(WindowTime(origin.0 + now.monotonic_ms.saturating_sub(origin_ms)));
        let window_ms = match &self.plan.stages {
            Stages::Ready(pipeline) => pipeline.window_ms().unwrap_or(last.window_ms),
            // A delivery may bring ids whose window this node has yet to learn.
            Stages::Loading | Stages::Broken(_) => return WindowClock { now: time, ..last },
            Stages::None => last.window_ms,
        };
        // With no window nothing expires, or every cut of a follower's log would go back past the horizon.
        let expired = if window_ms == 0 { 0 } else { time.0.saturating_sub(window_ms) };
        WindowClock { now: time, horizon: last.horizon.max(WindowTime(expired)), window_ms }
    }
}
