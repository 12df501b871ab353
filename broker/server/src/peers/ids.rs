//! What other nodes ask about a partition's ids.

use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use weirlog_log::Stretch;
use weirlog_records::{Offset, PipelineVersion, RecordId};

use super::{Answered, Inquiry, Leader};
use crate::partition::{Derived, Found};

/// How long one step of deriving holds its thread.
const DERIVE_FOR: Duration = Duration::from_millis(100);

/// The ids that this version gives to the first records at these offsets.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Derive {
    pub version: PipelineVersion,
    pub offsets: Range<Offset>,
}

impl Inquiry for Derive {
    const KIND: u16 = 10;
    type Answer = Derived;

    async fn answer(self, at: Leader) -> Answered<Derived> {
        let Derive { version, offsets } = self;
        let derived = at.node.in_background(move || {
            let started = Instant::now();
            at.replica.partition.derive(version, offsets, || started.elapsed() >= DERIVE_FOR)
        });
        Ok(derived.await?)
    }
}

/// Admit the ids that this version gave to these records, and answer when that is committed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Admit {
    pub version: PipelineVersion,
    pub records: Stretch,
    pub ids: Vec<RecordId>,
}

impl Inquiry for Admit {
    const KIND: u16 = 11;
    type Answer = ();

    async fn answer(self, Leader { node, replica, deadline }: Leader) -> Answered<()> {
        let written = replica.with_pen(&node, move |partition, pen, now| {
            partition.fill(pen, self.version, self.records, &self.ids, now)
        });
        Ok(replica.settled(written.await?, true, deadline).await?)
    }
}

/// For each of these ids, whether the window has it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Knows(pub Vec<RecordId>);

impl Inquiry for Knows {
    const KIND: u16 = 12;
    type Answer = Vec<bool>;

    async fn answer(self, at: Leader) -> Answered<Vec<bool>> {
        Ok(at
            .replica
            .with_pen(&at.node, move |partition, pen, _| partition.knows(pen, &self.0))
            .await?)
    }
}

/// Where and when the window admitted this id.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Find(pub RecordId);

impl Inquiry for Find {
    const KIND: u16 = 13;
    type Answer = Option<Found>;

    async fn answer(self, at: Leader) -> Answered<Option<Found>> {
        Ok(at
            .replica
            .with_pen(&at.node, move |partition, pen, _| partition.find(pen, self.0))
            .await?)
    }
}
