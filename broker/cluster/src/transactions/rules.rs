//! What each request does to a transactional id, in each of its states.

use std::collections::BTreeSet;

use weirlog_records::{Incarnation, ProducerEpoch, ProducerId, Timestamp};

use super::TransactionError::{self, *};
use super::{Request, State, Transaction};

/// The last epoch that a producer is given. The one above is kept for the markers that fence it.
const LAST_EPOCH: ProducerEpoch = ProducerEpoch(i16::MAX - 1);

/// What a request comes to.
pub(super) enum Step {
    /// Nothing changes.
    Answer(Incarnation),
    /// It is answered once this is stored.
    Store(Transaction),
    /// This abort is stored, and the request must come again when it is complete.
    Fence(Transaction),
}

/// `spare` is taken if a new producer id is needed.
pub(super) fn decide(
    stored: Option<&Transaction>,
    request: &Request,
    spare: &mut Option<ProducerId>,
    now: Timestamp,
) -> Result<Step, TransactionError> {
    let new_id = || spare.take().ok_or(NeedsProducerId);
    match (request, stored) {
        (Request::Init { timeout_ms, held }, _) => init(stored, *timeout_ms, *held, new_id, now),
        (_, None) => Err(UnknownProducer),
        (Request::Add { producer, partitions }, Some(stored)) => {
            stored.check_writer(*producer)?;
            let is_open = stored.state == State::Ongoing;
            if is_open && partitions.iter().all(|partition| stored.partitions.contains(partition)) {
                return Ok(Step::Answer(stored.producer));
            }
            let mut next = stored.entering(State::Ongoing, now);
            next.partitions.extend(partitions.iter().cloned());
            next.started_at = if is_open { stored.started_at } else { now };
            next.previous = None;
            Ok(Step::Store(next))
        }
        (Request::Verify { producer, partition }, Some(stored)) => {
            stored.check_writer(*producer)?;
            stored.partitions.contains(partition).then_some(Step::Answer(*producer)).ok_or(NotAdded)
        }
        (Request::End { producer, commits, bumps }, Some(stored)) => {
            stored.end(*producer, *commits, *bumps, new_id, now)
        }
    }
}

/// Whether a producer would learn how its transaction ended from what may be out of date. Only a retry
/// under KIP-890 names its transaction, so that its answer holds whoever coordinates by now.
pub(super) fn needs_confirming(request: &Request, step: &Result<Step, TransactionError>) -> bool {
    match (request, step) {
        (Request::End { bumps, .. }, Ok(Step::Answer(_))) => !bumps,
        (Request::End { .. }, Err(UnknownProducer | Fenced | InvalidState)) => true,
        _ => false,
    }
}

fn init(
    stored: Option<&Transaction>,
    timeout_ms: i32,
    held: Option<Incarnation>,
    new_id: impl FnOnce() -> Result<ProducerId, TransactionError>,
    now: Timestamp,
) -> Result<Step, TransactionError> {
    let kept = match stored {
        None => None,
        Some(stored) => {
            let is_retry = held.is_some() && held == stored.previous;
            // Kafka would let a producer that is long fenced abort its successor's transaction first.
            if held.is_some_and(|held| held != stored.producer) && !is_retry {
                return Err(Fenced);
            }
            match stored.state {
                State::Ongoing => return Ok(Step::Fence(stored.fenced(now))),
                State::Prepared { .. } => return Err(Concurrent),
                State::Empty | State::Complete { .. } if is_retry => Some(stored.producer),
                State::Empty | State::Complete { .. } => Some(bumped(stored.producer)),
            }
        }
    };
    let producer = match kept.filter(|producer| producer.epoch <= LAST_EPOCH) {
        Some(producer) => producer,
        None => {
            // As in Kafka, a fence at the last epoch has taken the first of the new id.
            let was_fenced = stored.is_some_and(|stored| stored.producer.epoch > LAST_EPOCH);
            Incarnation { id: new_id()?, epoch: ProducerEpoch(was_fenced.into()) }
        }
    };
    Ok(Step::Store(Transaction {
        producer,
        state: State::Empty,
        timeout_ms,
        partitions: BTreeSet::new(),
        started_at: Timestamp::NONE,
        updated_at: now,
        previous: held,
        next_id: None,
    }))
}

fn bumped(producer: Incarnation) -> Incarnation {
    Incarnation { epoch: ProducerEpoch(producer.epoch.0.saturating_add(1)), ..producer }
}

impl Transaction {
    /// Who may begin the next transaction.
    pub(super) fn successor(&self) -> Incarnation {
        self.next_id.map_or(self.producer, |id| Incarnation { id, epoch: ProducerEpoch(0) })
    }

    /// The open transaction, aborted against its producer's will. Its late writes then meet a later epoch.
    pub(super) fn fenced(&self, now: Timestamp) -> Transaction {
        self.entering(State::Prepared { commits: false }, now).with_new_epoch()
    }

    pub(super) fn completed(&self, commits: bool, now: Timestamp) -> Transaction {
        Transaction {
            producer: self.successor(),
            state: State::Complete { commits },
            partitions: BTreeSet::new(),
            updated_at: now,
            next_id: None,
            ..*self
        }
    }

    fn entering(&self, state: State, now: Timestamp) -> Transaction {
        Transaction { state, updated_at: now, ..self.clone() }
    }

    fn with_new_epoch(self) -> Transaction {
        Transaction { producer: bumped(self.producer), previous: Some(self.producer), ..self }
    }

    fn check_holder(&self, producer: Incarnation) -> Result<(), TransactionError> {
        match producer {
            _ if producer.id != self.producer.id => Err(UnknownProducer),
            _ if producer.epoch != self.producer.epoch || producer.epoch > LAST_EPOCH => {
                Err(Fenced)
            }
            _ => Ok(()),
        }
    }

    fn check_writer(&self, producer: Incarnation) -> Result<(), TransactionError> {
        let is_ending = matches!(self.state, State::Prepared { .. });
        if !(is_ending && producer == self.successor()) {
            self.check_holder(producer)?;
        }
        if is_ending { Err(Concurrent) } else { Ok(()) }
    }

    fn end(
        &self,
        producer: Incarnation,
        commits: bool,
        bumps: bool,
        new_id: impl FnOnce() -> Result<ProducerId, TransactionError>,
        now: Timestamp,
    ) -> Result<Step, TransactionError> {
        if let State::Prepared { commits: decided } | State::Complete { commits: decided } =
            self.state
        {
            // Under KIP-890 a retry has the epoch before, and the present one means another transaction.
            let sender = if bumps { self.previous } else { Some(self.producer) };
            if sender == Some(producer) {
                return match self.successor() {
                    // The abort may be that of a timeout, from which the producer can recover.
                    _ if bumps && commits && !decided => Err(Fenced),
                    _ if commits != decided => Err(InvalidState),
                    successor if successor.epoch > LAST_EPOCH => Err(Fenced),
                    successor => Ok(Step::Answer(successor)),
                };
            }
        }
        self.check_writer(producer)?;
        let mut next = self.entering(State::Prepared { commits }, now);
        if self.state != State::Ongoing {
            // A producer that cannot tell whether its first write arrived must be able to fence it.
            if commits || !bumps {
                return Err(InvalidState);
            }
            next.started_at = now;
        }
        if bumps {
            next.next_id = (producer.epoch == LAST_EPOCH).then(new_id).transpose()?;
            next = next.with_new_epoch();
        }
        Ok(Step::Store(next))
    }
}
