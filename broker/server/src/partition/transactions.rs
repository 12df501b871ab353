//! A leader's part in transactions. One begins here only on its coordinator's word, and ends by a
//! marker that is written once.

use weirlog_cluster::coordination::{Decision, Voucher};
use weirlog_cluster::{MAX_ABORTS, ProducerSummary, SequenceError, Voided};
use weirlog_log::Origin;
use weirlog_records::{Append, BatchHeader, LeaderEpoch, Offset, Position, ProducerId, Sequence};

use super::{Now, Partition, PartitionError, Pen, Receipt, Rejection, Stages, State};

impl PartitionError {
    /// Whether a marker was refused because it, or a later one, is in the log.
    pub fn is_superseded_marker(&self) -> bool {
        matches!(
            self,
            PartitionError::StaleMarker | PartitionError::Sequence(SequenceError::Fenced { .. })
        )
    }
}

impl Partition {
    /// Writes a marker, under the leadership that it was addressed to. It commits like any write.
    pub fn conclude(
        &self,
        pen: &mut Pen,
        Decision { marker, serial }: Decision,
        addressed: LeaderEpoch,
        now: Now,
    ) -> Result<Receipt, PartitionError> {
        self.make_do(pen)?;
        let state = self.state()?;
        state.check_epoch(Some(addressed))?;
        let (basis, ledger, id) = (state.basis()?, &state.ledger, marker.producer.id);
        ledger.producers.check_epoch(marker.producer)?;
        let marked = ledger.producers.get(id).and_then(|known| known.marked);
        if marked.is_some_and(|(_, later)| marker.coordinator_epoch < later) {
            return Err(PartitionError::StaleMarker);
        }
        let decision = serial.map(|serial| (marker.coordinator_epoch, serial));
        if decision.is_some() && decision <= state.leadership()?.decisions.get(&id).copied() {
            return Err(PartitionError::StaleMarker);
        }
        // Some clients cannot read past a marker that follows nothing, but a plain topic is as Kafka's.
        let is_plain =
            ledger.isolation.began(id).is_none() && matches!(basis.plan.stages, Stages::None);
        let is_shown = ledger.isolation.has_records(id) || is_plain;
        let reserved = if marker.commits { ledger.outbox.positions_needed(id).max(1) } else { 1 };
        drop(state);

        let batch = is_shown.then(|| marker.to_batch(basis.base + (reserved as i64 - 1), now.wall));
        let append = Append { reserved: reserved as u32, batch, ..Append::hole() };
        let receipt = self.write(pen, append, Origin::Marker(marker), &basis, now)?;
        let mut state = self.state()?;
        if let Some(leadership) = state.leadership.as_mut().filter(|it| it.epoch == addressed) {
            leadership.decisions.extend(decision.map(|decision| (id, decision)));
        }
        Ok(receipt)
    }

    /// On a leader, where a [`Voucher`] that is asked for now would start.
    pub fn voucher_start(&self) -> Result<Position, PartitionError> {
        self.state()?.voucher_start()
    }

    /// Whether the write at `offset`, which a producer made in a transaction, still has no marker.
    pub fn is_open(&self, producer: ProducerId, offset: Offset) -> Result<bool, PartitionError> {
        Ok(self.state()?.ledger.isolation.began(producer).is_some_and(|began| began <= offset))
    }

    /// Which of its batches are aborted.
    pub(crate) fn voided(&self) -> Result<Voided, PartitionError> {
        let aborts = self.state()?.ledger.isolation.aborts();
        Ok(aborts.into())
    }

    /// Its producers, each with the first offset of its open transaction.
    pub(crate) fn producers(
        &self,
    ) -> Result<Vec<(ProducerSummary, Option<Offset>)>, PartitionError> {
        let ledger = &self.state()?.ledger;
        Ok(ledger.producers.iter().map(|it| (it, ledger.isolation.began(it.producer.id))).collect())
    }
}

impl State {
    /// Refuses a batch that would begin a transaction which no coordinator will end, or go round an open one.
    pub(super) fn check_transaction(
        &mut self,
        header: &BatchHeader,
        voucher: Option<Voucher>,
    ) -> Result<(), PartitionError> {
        let Some(stamp) = header.producer() else { return Ok(()) };
        let is_open = self.ledger.isolation.began(stamp.id).is_some();
        if !header.is_transactional() {
            return if is_open { Err(Rejection::OutsideTransaction.into()) } else { Ok(()) };
        }
        // Its coordinator may know it under a new id by now, and would call it a stranger.
        self.ledger.producers.check_epoch(stamp.incarnation())?;
        let known = self.ledger.producers.get(stamp.id);
        if is_open && known.is_some_and(|known| known.producer.epoch == stamp.epoch) {
            return Ok(());
        }
        let start = self.voucher_start()?;
        // A coordinator that has been replaced may vouch for what its successor has ended.
        let holds = |voucher: &Voucher| {
            voucher.asked_at.epoch == start.epoch
                && known.and_then(|known| known.marked).is_none_or(|(at, sender)| {
                    at < voucher.asked_at.offset && sender <= voucher.coordinator_epoch
                })
        };
        let voucher = voucher.filter(holds).ok_or(PartitionError::Unvouched(start))?;
        if voucher.has_own_epoch && known.is_none() && stamp.sequence > Sequence(0) {
            return Err(
                SequenceError::OutOfOrder { sent: stamp.sequence, expected: Sequence(0) }.into()
            );
        }
        if !self.ledger.isolation.has_room() {
            // Aborts are forgotten at a checkpoint.
            self.changed = true;
            return Err(PartitionError::Unavailable(format!(
                "the partition holds {MAX_ABORTS} aborted transactions, which is the limit; delete old records, or compact them"
            )));
        }
        Ok(())
    }

    fn voucher_start(&self) -> Result<Position, PartitionError> {
        Ok(Position { epoch: self.leadership()?.epoch, offset: self.log.end() })
    }

    /// The writes below this offset are committed, and so are the markers of their transactions.
    pub(super) fn decided(&self) -> Offset {
        let committed = self.log.committed();
        self.ledger
            .isolation
            .first_undecided(committed)
            .map_or(committed, |first| first.min(committed))
    }
}
