//! What other nodes ask of the partition that dead letters came from.

use serde::{Deserialize, Serialize};
use weirlog_cluster::Redriven;
use weirlog_records::{Offset, PartitionId, PipelineVersion, Tally};

use super::{Answered, Inquiry, Leader};
use crate::partition::Run;

/// Which letters it has taken back.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Taken;

impl Inquiry for Taken {
    const KIND: u16 = 14;
    type Answer = Redriven;

    async fn answer(self, at: Leader) -> Answered<Redriven> {
        Ok(at.replica.partition.redriven()?)
    }
}

/// Take these letters back, under this version or a later one. The answer comes once they have all
/// landed, and counts those that had not been taken before.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TakeBack {
    pub version: PipelineVersion,
    pub runs: Vec<Run>,
}

impl Inquiry for TakeBack {
    const KIND: u16 = 15;
    type Answer = Tally;

    async fn answer(self, Leader { node, replica, deadline }: Leader) -> Answered<Tally> {
        let (TakeBack { version, runs }, mut sum, mut receipts) =
            (self, Tally::default(), Vec::new());
        for run in runs {
            let written = replica.with_pen(&node, move |partition, pen, now| {
                partition.redrive(pen, version, &run, now)
            });
            let (receipt, tally) = written.await?;
            receipts.push(receipt);
            sum += tally;
        }
        for receipt in receipts {
            replica.settled(receipt, true, deadline).await?;
        }
        Ok(sum)
    }
}

/// Make a dead letter of a stored record. The answer comes once the letter has arrived, and is whether
/// there was such a record. Asking twice makes two.
#[derive(Serialize, Deserialize)]
pub(crate) struct GiveUp {
    pub topic: String,
    pub offset: Offset,
    pub reason: String,
    pub destination: PartitionId,
}

impl Inquiry for GiveUp {
    const KIND: u16 = 16;
    type Answer = bool;

    async fn answer(self, Leader { node, replica, deadline }: Leader) -> Answered<bool> {
        let written = replica.with_pen(&node, move |partition, pen, now| {
            partition.dead_letter(
                pen,
                (&self.topic, self.offset),
                &self.reason,
                self.destination,
                now,
            )
        });
        let Some(receipt) = written.await? else { return Ok(false) };
        replica.settled(receipt, true, deadline).await?;
        Ok(true)
    }
}
