//! Finds out whether a partition's files are damaged. Whatever can be made again from the rest, such as an
//! index, is mended here; any other damage is an error that is certain.

use weirlog_log::Part;

use super::{Pace, Partition, PartitionError, State};

impl Partition {
    /// Every part of its files.
    pub fn parts(&self) -> Vec<Part> {
        self.state().map(|state| state.log.parts()).unwrap_or_default()
    }

    /// The parts in which a read has met something wrong since the last call.
    pub fn take_doubts(&self) -> Vec<Part> {
        self.state().map(|state| Vec::from_iter(state.log.take_doubts())).unwrap_or_default()
    }

    /// Reads one part through. It blocks.
    pub fn audit(&self, part: Part, pace: impl Pace) -> Result<(), PartitionError> {
        let mut state = self.state()?;
        let generation = state.generation;
        // What was read means nothing if the log may have been cut since.
        let uncut = || self.state().ok().filter(|state| state.generation == generation);
        match part {
            Part::Checkpoint => {
                if let Err(error) = state.log.audit_checkpoint() {
                    tracing::warn!("{error}; writing it again");
                    (state.changed, state.lacks_checkpoint) = (true, true);
                }
            }
            Part::Payloads => {
                let parcels = state.ledger.outbox.pending();
                let parcels = Vec::from_iter(parcels.map(|it| (it.written, it.payload)));
                drop(state);
                for (written, payload) in
                    parcels.into_iter().take_while(|it| pace(it.1.len as usize))
                {
                    if let Some(state) = uncut().filter(|it| it.ledger.outbox.holds(written)) {
                        state.log.payload(payload)?;
                    }
                }
            }
            Part::Segment(base) => {
                let Some(audit) = state.log.audit(base) else { return Ok(()) };
                drop(state);
                let audited = audit.run(pace);
                uncut().map(|mut state| state.log.conclude(audited)).transpose()?;
            }
        }
        Ok(())
    }

    /// Fails if it lacks ids that have not expired, and that its own journal no longer has.
    pub fn check_ids(&self) -> Result<(), PartitionError> {
        self.state()?.check_ids()
    }
}

impl State {
    pub(super) fn check_ids(&self) -> Result<(), PartitionError> {
        let may_be_live = self.log.window_at_floor().now >= self.log.window().horizon;
        match self.lacks_ids_from.filter(|_| may_be_live) {
            Some(from) => Err(PartitionError::IdsLost { from, end: self.log.floor() }),
            None => Ok(()),
        }
    }
}

impl PartitionError {
    /// Whether what the replica had stored is wrong or gone, which no second try will mend.
    pub fn is_damage(&self) -> bool {
        match self {
            PartitionError::Log(error) => error.is_damage(),
            error => matches!(error, PartitionError::IdsLost { .. }),
        }
    }
}
