//! The transaction coordinator.
//!
//! [`Transactions`] holds the transactional ids of one partition of the transaction topic. Requests and
//! the time go in; batches to append, answers and decisions come out. An id has at most one change on its
//! way to the log. No marker is sent before its decision is committed, and the next transaction waits
//! until every marker is, so any later coordinator can finish what this one began.

mod machine;
mod messages;
mod record;
mod rules;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use weirlog_records::{BatchHeader, LeaderEpoch, Marker, ProducerId};

pub use self::messages::*;
use self::rules::Step;
use crate::coordination::fields::{MAX_STRING_BYTES, RECORD_OVERHEAD_BYTES};
use crate::coordination::{Decision, Ticket, Time};
use crate::settings::NodeConfig;

/// The compacted topic that holds every transactional id's state.
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// What an id is taken to cost beside its name and its partitions, and each of those.
const ID_BYTES: usize = 512;
const PARTITION_BYTES: usize = 128;
/// How many requests may wait for one change.
const MAX_TICKETS: usize = 1000;
/// How soon the coordinator tries again to store a change of its own.
const RETRY_MS: u64 = 250;

/// The transactional ids of one partition of the transaction topic, as its leader has them.
pub struct Transactions {
    config: NodeConfig,
    epoch: LeaderEpoch,
    ids: BTreeMap<Arc<str>, Entry>,
    /// When each id times out, expires, or has a write to try again.
    alarms: BTreeSet<(u64, Arc<str>)>,
    /// The ids whose changes are in the batch that is out, and those that wait for the next.
    sent: Vec<Arc<str>>,
    waiting: VecDeque<Arc<str>>,
    /// A producer id that nobody has had, for the next request that needs one.
    spare: Option<ProducerId>,
    decisions: u64,
    outputs: Vec<Output>,
    max_batch_bytes: usize,
    room_bytes: usize,
    weight_bytes: usize,
}

#[derive(Default)]
struct Entry {
    /// What the log has, if it has anything yet.
    stored: Option<Transaction>,
    change: Option<Change>,
    /// The decision whose markers are not all written yet.
    unmarked: Option<Decision>,
    alarm_ms: Option<u64>,
}

/// A record on its way to the log.
struct Change {
    /// With none, the id is removed.
    next: Option<Transaction>,
    /// The requests that wait for it, each with its refusal if that is what it waits to confirm.
    tickets: Vec<(Ticket, Option<TransactionError>)>,
    is_sent: bool,
}

impl Entry {
    fn weight_bytes(&self, id: &str) -> usize {
        let next = self.change.as_ref().and_then(|change| change.next.as_ref());
        let both = self.stored.iter().chain(next);
        let least = self.change.as_ref().map_or(0, |_| ID_BYTES + id.len());
        both.map(|it| weight_bytes(id, it)).sum::<usize>().max(least)
    }
}

fn weight_bytes(id: &str, transaction: &Transaction) -> usize {
    ID_BYTES + id.len() + PARTITION_BYTES * transaction.partitions.len()
}

impl Transactions {
    /// No ids yet, under this leadership of the partition.
    pub fn new(config: NodeConfig, epoch: LeaderEpoch) -> Transactions {
        Transactions {
            config,
            epoch,
            ids: BTreeMap::new(),
            alarms: BTreeSet::new(),
            sent: Vec::new(),
            waiting: VecDeque::new(),
            spare: None,
            decisions: 0,
            outputs: Vec::new(),
            max_batch_bytes: usize::MAX,
            room_bytes: usize::MAX,
            weight_bytes: 0,
        }
    }

    /// The leadership under which it coordinates.
    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// Hands it a new producer id, after [`TransactionError::NeedsProducerId`].
    pub fn supply(&mut self, id: ProducerId) {
        self.spare = Some(id);
    }

    /// Takes a request. Unless it is refused, `ticket` gets an [`Output::Answer`].
    pub fn ask(
        &mut self,
        id: &str,
        request: &Request,
        ticket: Ticket,
        now: Time,
    ) -> Result<(), TransactionError> {
        if id.is_empty() || id.len() > MAX_STRING_BYTES {
            return Err(TransactionError::InvalidId);
        }
        if let Request::Init { timeout_ms, .. } = request
            && !(1..=self.config.transaction_max_timeout_ms).contains(timeout_ms)
        {
            return Err(TransactionError::InvalidTimeout);
        }
        let entry = self.ids.get(id);
        if entry.is_some_and(|entry| entry.change.is_some()) {
            return self.join_change(id, request, ticket, now);
        }
        let stored = entry.and_then(|entry| entry.stored.as_ref());
        let step = rules::decide(stored, request, &mut self.spare, now.wall);
        if rules::needs_confirming(request, &step) {
            return self.confirm(id, ticket, step.err());
        }
        match step? {
            Step::Answer(producer) => self.outputs.push(Output::Answer(ticket, Ok(producer))),
            Step::Store(next) => {
                self.check_bounds(id, stored, &next)?;
                self.begin_change(id, Some(next), vec![(ticket, None)]);
            }
            Step::Fence(next) => {
                self.begin_change(id, Some(next), Vec::new());
                return Err(TransactionError::Concurrent);
            }
        }
        Ok(())
    }

    /// Takes the news that every marker of a decision is committed.
    pub fn marked(&mut self, id: &str, decision: Decision, now: Time) {
        if self.ids.get(id).is_some_and(|entry| entry.unmarked == Some(decision)) {
            self.with(id, |entry| entry.unmarked = None);
            self.move_on(id, now);
        }
    }

    /// Acts on all that has run out.
    pub fn tick(&mut self, now: Time) {
        let due = self.alarms.iter().take_while(|(ms, _)| *ms <= now.monotonic_ms);
        for id in due.map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            self.move_on(&id, now);
        }
    }

    /// What the log has for an id.
    pub fn get(&self, id: &str) -> Option<&Transaction> {
        self.ids.get(id)?.stored.as_ref()
    }

    /// The same for every id, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Transaction)> {
        self.ids.iter().filter_map(|(id, entry)| Some((&**id, entry.stored.as_ref()?)))
    }

    /// The answers, decisions and notices since the last call.
    pub fn take_outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.outputs)
    }

    /// Stores an id again as it is, and answers then. A coordinator that has been replaced cannot.
    fn confirm(
        &mut self,
        id: &str,
        ticket: Ticket,
        refusal: Option<TransactionError>,
    ) -> Result<(), TransactionError> {
        match self.get(id) {
            Some(Transaction { state: State::Prepared { .. }, .. }) => {
                Err(TransactionError::Concurrent)
            }
            None if self.room_bytes < ID_BYTES + id.len() => Err(TransactionError::OutOfMemory),
            stored => {
                self.begin_change(id, stored.cloned(), vec![(ticket, refusal)]);
                Ok(())
            }
        }
    }

    /// The leaders of a transaction's partitions all ask at once, so one write serves as many as it can.
    fn join_change(
        &mut self,
        id: &str,
        request: &Request,
        ticket: Ticket,
        now: Time,
    ) -> Result<(), TransactionError> {
        let entry = &self.ids[id];
        let open = entry.change.as_ref().filter(|change| change.tickets.len() < MAX_TICKETS);
        let (Some(Change { next: Some(next), is_sent, .. }), Request::Add { .. }) = (open, request)
        else {
            return Err(TransactionError::Concurrent);
        };
        let merged = match rules::decide(Some(next), request, &mut None, now.wall) {
            _ if next.state != State::Ongoing => return Err(TransactionError::Concurrent),
            Ok(Step::Answer(_)) => None,
            Ok(Step::Store(merged)) if !is_sent => {
                self.check_bounds(id, Some(next), &merged)?;
                Some(merged)
            }
            _ => return Err(TransactionError::Concurrent),
        };
        self.with(id, |entry| {
            if let Some(change) = &mut entry.change {
                change.next = merged.or(change.next.take());
                change.tickets.push((ticket, None));
            }
        });
        Ok(())
    }

    /// Only growth is refused, so a transaction can always end. New ids leave room for the others to begin one.
    fn check_bounds(
        &self,
        id: &str,
        old: Option<&Transaction>,
        new: &Transaction,
    ) -> Result<(), TransactionError> {
        let more_bytes =
            weight_bytes(id, new).saturating_sub(old.map_or(0, |old| weight_bytes(id, old)));
        let reserve_bytes = old.map_or(self.config.transactions_memory_bytes / 10, |_| 0);
        if more_bytes + reserve_bytes > self.room_bytes {
            return Err(TransactionError::OutOfMemory);
        }
        let batch_bytes =
            || BatchHeader::BYTES + RECORD_OVERHEAD_BYTES + record::largest_bytes(id, new);
        if more_bytes > 0 && batch_bytes() > self.max_batch_bytes {
            return Err(TransactionError::TooLarge);
        }
        Ok(())
    }

    /// Does what the coordinator does unasked: it aborts, completes or forgets.
    fn move_on(&mut self, id: &str, now: Time) {
        let Some(stored) = self.get(id) else { return };
        let next = match stored.state {
            State::Ongoing => Some(stored.fenced(now.wall)),
            State::Prepared { commits } => Some(stored.completed(commits, now.wall)),
            State::Empty | State::Complete { .. } => None,
        };
        if stored.state == State::Ongoing {
            self.outputs.push(Output::TimedOut(id.into()));
        }
        self.begin_change(id, next, Vec::new());
    }

    fn begin_change(
        &mut self,
        id: &str,
        next: Option<Transaction>,
        tickets: Vec<(Ticket, Option<TransactionError>)>,
    ) {
        let change = Some(Change { next, tickets, is_sent: false });
        let id = self.with(id, |entry| (entry.change, entry.alarm_ms) = (change, None));
        self.waiting.push_back(id);
    }

    /// Follows the outcome of an id's change.
    fn end_change(&mut self, id: &str, outcome: Result<(), TransactionError>, now: Time) {
        let mut answers = Vec::new();
        self.with(id, |entry| {
            let Some(Change { next, tickets, .. }) = entry.change.take() else { return };
            let holder =
                next.as_ref().map(Transaction::successor).ok_or(TransactionError::UnknownProducer);
            answers.extend(tickets.into_iter().map(|(ticket, refusal)| {
                Output::Answer(ticket, outcome.and(refusal.map_or(holder, Err)))
            }));
            if outcome.is_ok() {
                entry.stored = next;
            }
        });
        self.outputs.extend(answers);
        match outcome {
            Ok(()) => self.take_up(id, now),
            Err(_) => self.set_alarm(id, RETRY_MS, now),
        }
    }

    /// Sees to what an id's stored state calls for.
    fn take_up(&mut self, id: &str, now: Time) {
        let Some(stored) = self.get(id) else { return };
        let State::Prepared { commits } = stored.state else { return self.set_alarm(id, 0, now) };
        let marker = Marker { producer: stored.producer, commits, coordinator_epoch: self.epoch };
        let partitions = stored.partitions.iter().cloned().collect();
        self.decisions += 1;
        let decision = Decision { marker, serial: Some(self.decisions) };
        let id = self.with(id, |entry| entry.unmarked = Some(decision));
        self.outputs.push(Output::Decided(Order { id, decision, partitions }));
    }

    /// An earlier coordinator's clock may have been ahead of this one's, but no wait grows by that.
    fn set_alarm(&mut self, id: &str, least_ms: u64, now: Time) {
        let Some(stored) = self.get(id) else { return };
        let (since, span_ms) = match stored.state {
            State::Ongoing => (stored.started_at, stored.timeout_ms.into()),
            State::Prepared { .. } => (now.wall, 0),
            State::Empty | State::Complete { .. } => {
                (stored.updated_at, self.config.transactional_id_expiration_ms)
            }
        };
        let left_ms =
            span_ms.saturating_sub(now.wall.0.saturating_sub(since.0).max(0)).max(0) as u64;
        self.with(id, |entry| entry.alarm_ms = Some(now.monotonic_ms + left_ms.max(least_ms)));
    }

    /// The one way to change an entry, which keeps the alarms and the weight in step with it.
    fn with(&mut self, id: &str, change: impl FnOnce(&mut Entry)) -> Arc<str> {
        let (id, mut entry) =
            self.ids.remove_entry(id).unwrap_or_else(|| (id.into(), Entry::default()));
        if let Some(ms) = entry.alarm_ms {
            self.alarms.remove(&(ms, id.clone()));
        }
        self.weight_bytes -= entry.weight_bytes(&id);
        change(&mut entry);
        if entry.stored.is_some() || entry.change.is_some() {
            self.weight_bytes += entry.weight_bytes(&id);
            self.alarms.extend(entry.alarm_ms.map(|ms| (ms, id.clone())));
            self.ids.insert(id.clone(), entry);
        }
        id
    }
}
