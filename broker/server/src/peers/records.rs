//! What other nodes ask about a partition's records.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_records::{Offset, PipelineVersion};

use super::{Answered, Inquiry, Leader};
use crate::partition::{Page, Reads};

/// Answer when the records that have left so far have arrived.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Settle {
    /// Those that were moved, once this version is the one that judges. It waits for open transactions too.
    Moved(PipelineVersion),
    /// The dead letters too.
    All,
}

impl Inquiry for Settle {
    const KIND: u16 = 7;
    type Answer = ();

    async fn answer(self, Leader { replica, deadline, .. }: Leader) -> Answered<()> {
        match self {
            Settle::Moved(version) => {
                let end = replica.partition.judged_from(version)?;
                replica.wait(deadline, |partition| partition.has_moved(end)).await
                    .map_err(|_| "it has an open transaction, or records that it cannot commit or deliver yet".into())
            }
            Settle::All => {
                let end = replica.partition.receipt_so_far()?.end;
                replica
                    .wait(deadline, |partition| partition.has_delivered(end))
                    .await
                    .map_err(|_| "it has records that it cannot commit or deliver yet".into())
            }
        }
    }
}

/// Which offsets hold the records that a consumer `reads`, or those of them that may be as recent as this.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub reads: Reads,
    pub within_ms: Option<u64>,
}

impl Bounds {
    /// All that can be read now.
    pub const STABLE: Bounds = Bounds { reads: Reads::Committed, within_ms: None };
}

impl Inquiry for Bounds {
    const KIND: u16 = 8;
    type Answer = Range<Offset>;

    async fn answer(self, Leader { node, replica, .. }: Leader) -> Answered<Range<Offset>> {
        let now = node.now();
        Ok(node.on_disk(move || replica.partition.bounds(self.reads, self.within_ms, now)).await?)
    }
}

/// The first records at these offsets.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Read(pub Range<Offset>);

impl Inquiry for Read {
    const KIND: u16 = 9;
    type Answer = Page;

    async fn answer(self, Leader { node, replica, .. }: Leader) -> Answered<Page> {
        Ok(node.on_disk(move || replica.partition.page(self.0)).await?)
    }
}
