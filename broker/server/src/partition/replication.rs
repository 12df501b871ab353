//! Both ends of replication. A follower says where its log ends, and the leader answers with the writes
//! that come next, with the place where their logs part, or with a [snapshot](super::snapshot).
//!
//! A follower appends each write as the leader made it, ids and parcels included, and runs no plugin.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_cluster::{IsrChange, LogReport};
use weirlog_log::{Entries, Log, Recovered, Snapshot, transfer};
use weirlog_records::{Batch, BrokerEpoch, LeaderEpoch, NodeId, Offset, PartitionId, Position};

use super::ledger::Ledger;
use super::{Now, Partition, PartitionError, Pen, Records, State};

/// What a follower asks of its leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Want {
    /// The leadership that it follows.
    pub leader_epoch: LeaderEpoch,
    /// The end of its log, with the epoch of its last write.
    pub end: Position,
    /// How much of that counts as written, by the topic's `fsync` mode.
    pub safe_end: Offset,
    /// How far it has compacted its own files.
    pub compacted: Offset,
    /// The first and the end of the offsets whose compacted records it lacks, if it lacks any.
    pub records: Option<(Offset, Offset)>,
    /// The same for ids.
    pub ids: Option<(Offset, Offset)>,
}

/// What a leader answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supply {
    /// What was asked. An answer means nothing to a follower whose log has changed since.
    pub want: Want,
    /// The answer.
    pub news: News,
}

/// What a leader has for a follower.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum News {
    /// The follower has writes that the leader lacks. This is the end of the leader's last epoch up to the follower's.
    Diverged(Position),
    /// The logs agree, and the writes that the follower needs next are gone.
    Snapshot(Box<Snapshot>),
    /// Compacted records that the follower lacks.
    Records(Records),
    /// Ids that the follower lacks.
    Ids {
        /// The ids.
        chunks: Vec<Bytes>,
        /// The offset below which the follower now has them all.
        end: Offset,
    },
    /// The logs agree.
    Writes {
        /// The next writes, if there are any, in pieces of one or more. Parcels that were delivered are
        /// left out.
        packed: Vec<Bytes>,
        /// The high watermark.
        committed: Offset,
        /// The oldest undelivered parcel for each destination.
        floors: BTreeMap<PartitionId, Offset>,
    },
}

impl Supply {
    /// Whether the follower has to act on it and ask again.
    pub fn moves_the_log(&self) -> bool {
        match &self.news {
            News::Diverged(_) | News::Snapshot(_) => true,
            News::Records(page) => self.want.records.is_some_and(|(from, _)| from < page.end),
            News::Ids { end, .. } => self.want.ids.is_some_and(|(from, _)| from < *end),
            News::Writes { packed, .. } => !packed.is_empty(),
        }
    }

    /// Whether the follower has to cut or replace its files. See [`Partition::follow`].
    pub fn cuts_the_log(&self) -> bool {
        self.moves_the_log() && !matches!(self.news, News::Ids { .. } | News::Writes { .. })
    }

    /// About how much it carries.
    pub fn size_bytes(&self) -> usize {
        match &self.news {
            News::Diverged(_) => 0,
            News::Snapshot(snapshot) => snapshot.state.len(),
            News::Records(page) => page.batches.len(),
            News::Ids { chunks: pieces, .. } | News::Writes { packed: pieces, .. } => {
                pieces.iter().map(Bytes::len).sum()
            }
        }
    }
}

impl Partition {
    /// On a follower, its leader and what to ask of it.
    pub fn want(&self) -> Option<(NodeId, Want)> {
        let state = self.state().ok()?;
        Some((state.leader.filter(|leader| *leader != self.node)?, state.want()))
    }

    /// Whether [`Partition::supply`] would find its answer in memory.
    pub fn has_at_hand(&self, want: Want) -> bool {
        let is_at_hand = |log: &Log| {
            want.end.offset >= log.end() || log.recent(want.end.offset).next().is_some()
        };
        (want.records, want.ids) == (None, None)
            && self.state().ok().is_none_or(|state| is_at_hand(&state.log))
    }

    /// On a leader, takes note of a follower's progress and answers it with writes up to about
    /// `max_bytes`: at least one unless that is zero. It may block.
    pub fn supply(
        &self,
        follower: (NodeId, BrokerEpoch),
        want: Want,
        max_bytes: usize,
        now: Now,
    ) -> Result<Supply, PartitionError> {
        let mut state = self.state()?;
        state.check_epoch(Some(want.leader_epoch))?;
        let shared = state.log.end_of_epoch(want.end.epoch);
        if shared.epoch != want.end.epoch || shared.offset < want.end.offset {
            return Ok(Supply { want, news: News::Diverged(shared) });
        }
        // A copy that is under way is finished first, or a floor that keeps moving would restart it for ever.
        if let Some((from, end)) = want.records {
            let leadership = state.leadership.as_mut().ok_or(PartitionError::NotLeader)?;
            leadership.isr.copies_records(follower.0, now.monotonic_ms);
            if state.log.pending_sieves().next().is_some_and(|places| places.start < end) {
                // The follower starts above a sieve, and must not copy what that removes. Its floor was
                // a leader's, so all below it is committed.
                state.log.commit(end);
                return Err(PartitionError::Uncompacted);
            }
            drop(state);
            return Ok(Supply { want, news: self.supply_records(from..end, max_bytes)? });
        }
        if want.end.offset < state.log.floor() {
            return Ok(Supply { want, news: News::Snapshot(state.snapshot()?.into()) });
        }
        if let Some((from, end)) = want.ids {
            let (ids_end, end) =
                (state.ledger.ids_end, if max_bytes > 0 { end.max(from) } else { from });
            drop(state);
            return Ok(Supply { want, news: self.supply_ids(from..end, ids_end, max_bytes)? });
        }
        let purged = state.cleaning().purged;
        let isr = &mut state.leadership.as_mut().ok_or(PartitionError::NotLeader)?.isr;
        isr.compacted(follower.0, want.compacted, purged);
        if !isr.fetched(follower.0, follower.1, want.safe_end, now.monotonic_ms) {
            return Err(PartitionError::NotLeader);
        }
        state.advance(now);
        let (mut packed, mut bytes) = (Vec::new(), 0);
        for write in state.log.recent(want.end.offset) {
            if bytes >= max_bytes {
                break;
            }
            bytes += write.len();
            packed.push(write.clone());
        }
        if packed.is_empty() && want.end.offset < state.log.end() && max_bytes > 0 {
            let (entries, rewrites) = (state.log.entries(want.end.offset)?, state.log.rewrites());
            drop(state);
            packed.push(self.pack(entries, max_bytes)?.into());
            state = self.state()?;
            // Had this replica become a follower meanwhile, its files might have been cut under the read.
            state.check_epoch(Some(want.leader_epoch))?;
            state.check_rewrites(rewrites)?;
        }
        let news = News::Writes {
            packed,
            committed: state.log.committed(),
            floors: state.ledger.outbox.floors(),
        };
        Ok(Supply { want, news })
    }

    fn pack(&self, mut entries: Entries, max_bytes: usize) -> Result<Vec<u8>, PartitionError> {
        let mut packed = Vec::new();
        while packed.len() < max_bytes {
            let Some((mut entry, batch)) = entries.read()? else { break };
            let mut payloads = Vec::new();
            if !entry.leaving.is_empty() {
                let state = self.state()?;
                entry.leaving.retain(|parcel| state.ledger.outbox.holds(parcel.last_offset));
                payloads = entry
                    .leaving
                    .iter()
                    .map(|parcel| state.log.payload(parcel.payload))
                    .collect::<Result<_, _>>()?;
            }
            transfer::pack(&mut packed, &entry, batch.as_ref(), &payloads);
        }
        Ok(packed)
    }

    /// On a follower, acts on the leader's answer. It may block. Before one that cuts the log,
    /// call [`Partition::void_pending_work`] and wait for any checkpoint that is being written.
    ///
    /// A failure to cut the log closes the partition, which must then be opened again.
    pub fn follow(&self, pen: &mut Pen, supply: &Supply, now: Now) -> Result<(), PartitionError> {
        let mut state = self.state()?;
        let Want { safe_end, compacted, .. } = supply.want;
        if (Want { safe_end, compacted, ..state.want() }) != supply.want {
            return Ok(());
        }
        let cut = match (&supply.news, supply.want.records) {
            (News::Writes { packed, committed, floors }, _) => {
                // A replica whose disk is full makes room by a checkpoint, which waits for the watermark.
                let taken = state.take_writes(pen, packed, now);
                state.take_progress(*committed, floors);
                return taken;
            }
            (News::Ids { chunks, end }, _) => {
                drop(state);
                return self.take_ids(pen, chunks, *end);
            }
            (News::Records(page), Some((from, _))) if from < page.end => {
                state.take_records(from, page, now)
            }
            (News::Records(_), _) => Ok(()),
            (News::Snapshot(snapshot), _) => state.skip_to(pen, Snapshot::clone(snapshot)),
            (News::Diverged(shared), _) => state.cut(pen, *shared, now),
        };
        drop(state);
        cut.inspect_err(|_| self.close())
    }

    /// Makes any sync or checkpoint that was begun count for nothing, since the log may be cut under it.
    pub fn void_pending_work(&self) {
        if let Ok(mut state) = self.state() {
            state.generation += 1;
        }
    }

    /// On a leader, shows each follower to `visit`, with whether it should hear at once. Says whether
    /// there is a new change of the ISR to ask for.
    pub fn visit_followers(&self, mut visit: impl FnMut(NodeId, bool)) -> bool {
        let Ok(state) = self.state() else { return false };
        state.leadership.as_ref().is_some_and(|leadership| {
            leadership.isr.followers().for_each(|(node, is_urgent)| visit(node, is_urgent));
            leadership.isr.has_new_change()
        })
    }

    /// On a leader, whether a follower is copying the partition because it is being moved there.
    pub fn is_copying(&self, follower: NodeId) -> bool {
        self.state().is_ok_and(|state| {
            state.leadership.as_ref().is_some_and(|led| led.isr.is_copying(follower))
        })
    }

    /// On a leader, the change of the ISR to send to the controller now, if there is one.
    pub fn isr_change(&self, now: Now) -> Option<IsrChange> {
        self.state()
            .ok()?
            .leadership
            .as_mut()?
            .isr
            .change(self.limits.replica_lag_time_max_ms, now.monotonic_ms)
    }

    /// Where the log ends, if an election is waiting to hear that. A replica that is half way through
    /// a snapshot claims less than the one that it is copying from.
    pub fn log_report(&self) -> Option<LogReport> {
        let state = self.state().ok().filter(|state| state.owes_report)?;
        let log = &state.log;
        let awaits_ids = state.lacks_ids_from.is_some() && log.end() == log.floor();
        let end = match log.gap().or(awaits_ids.then(|| log.end() + -1)) {
            Some(offset) => {
                Position { epoch: log.epoch_at(offset + -1).unwrap_or(LeaderEpoch(-1)), offset }
            }
            None => log.position(),
        };
        Some(LogReport { partition: self.id, leader_epoch: state.epoch, end })
    }
}

impl State {
    fn want(&self) -> Want {
        Want {
            leader_epoch: self.epoch,
            end: self.log.position(),
            safe_end: self.reportable(),
            compacted: self.log.compacted().end,
            records: self.lacks_records(),
            ids: self.lacks_ids_from.map(|from| (from, self.log.floor())),
        }
    }

    fn take_writes(
        &mut self,
        pen: &mut Pen,
        packed: &[Bytes],
        now: Now,
    ) -> Result<(), PartitionError> {
        for mut rest in packed.iter().map(|piece| &piece[..]) {
            while !rest.is_empty() {
                let write =
                    transfer::unpack(&mut rest).filter(|(base, ..)| *base == self.log.end());
                let damaged =
                    || PartitionError::Unavailable("a write from the leader is damaged".to_owned());
                let (_, append, mut context) = write.ok_or_else(damaged)?;
                if !context.journaled {
                    context.appended_at = now.wall;
                }
                pen.remember(&self.append(append, context, now)?);
            }
        }
        Ok(())
    }

    fn take_progress(&mut self, committed: Offset, floors: &BTreeMap<PartitionId, Offset>) {
        let committed = committed.min(self.log.end());
        self.log.commit(committed);
        let before = self.ledger.outbox.weight_bytes();
        self.ledger.outbox.follow(committed, floors);
        self.changed |= self.ledger.outbox.weight_bytes() != before;
    }

    /// Drops the writes that the leader lacks, and all that followed from them.
    fn cut(&mut self, pen: &mut Pen, shared: Position, now: Now) -> Result<(), PartitionError> {
        let end = shared.offset.min(self.log.end_of_epoch(shared.epoch).offset);
        let (committed, horizon) = (self.log.committed(), self.log.window().horizon);
        if end < committed.max(pen.staged) {
            return Err(PartitionError::CommittedDiverged);
        }
        self.copying = None;
        let Recovered { mut log, state } = self.log.cut(end)?;
        log.date(now.wall);
        let mut ledger = Ledger::decode(&state)?;
        let mut entries = log.entries(log.committed())?;
        while let Some((entry, batch)) = entries.read()? {
            ledger.follow(&entry, batch.as_ref().map(Batch::header), now.wall);
        }
        let is_undone = pen.can_undo(log.end());
        pen.truncate(log.end());
        if log.window().now < horizon {
            // The window in memory would expire the next ids as they came, and one that is loaded will not.
            return Err(PartitionError::Unavailable(
                "the id window's clock has gone back".to_owned(),
            ));
        }
        log.commit(committed);
        (self.log, self.ledger, self.changed) = (log, ledger, true);
        self.generation += 1;
        if is_undone { Ok(()) } else { self.replay_ids(pen) }
    }
}
