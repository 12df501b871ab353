//! The parts of a log in which a read has met something wrong. A read can also lose a race with a
//! cut or a compaction, so that is no proof of damage until an [audit](crate::Audit) confirms it.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use weirlog_records::Offset;

use crate::folder::parse_numbered;
use crate::{LogError, checkpoint, spool};

/// As much of a log as is audited at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The checkpoint file.
    Checkpoint,
    /// The undelivered payloads.
    Payloads,
    /// The segment that begins here, with its journal and indexes.
    Segment(Offset),
}

impl Part {
    fn of(name: &str) -> Option<Part> {
        match parse_numbered(name) {
            Some((_, spool::EXTENSION)) => Some(Part::Payloads),
            Some((base, _)) => Some(Part::Segment(Offset(base as i64))),
            None => (name == checkpoint::NAME).then_some(Part::Checkpoint),
        }
    }
}

/// Shared by a folder and all the files that were opened in it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Doubts(Arc<Mutex<BTreeSet<Part>>>);

impl Doubts {
    /// Notes the error's file, if the error could mean damage.
    pub fn note(&self, error: LogError) -> LogError {
        let (LogError::Io { path, .. } | LogError::Damaged { path, .. }) = &error;
        if error.is_damage() {
            self.0.lock().extend(path.file_name().and_then(|name| Part::of(name.to_str()?)));
        }
        error
    }

    pub fn take(&self) -> BTreeSet<Part> {
        std::mem::take(&mut self.0.lock())
    }
}
