//! Chooses the thread for a producer's batch.
//!
//! To change threads costs more than to append a small batch. So one that runs no plugin stays on the
//! network thread, and the others of a request travel together.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, timeout_at};
use weirlog_records::{BatchError, BatchHeader, Codec};

use super::Replica;
use crate::node::Node;
use crate::partition::{PartitionError, Pen, Receipt, Rejection, Terms};

/// How often a write that was pushed back is tried again, should nothing here signal a change.
const BUSY_RETRY: Duration = Duration::from_millis(50);
/// A network thread decompresses a batch to at most this many times its size.
const LIGHT_RATIO: usize = 16;
/// A task gives way to others after 128 units of tokio's budget. This much work counts as one.
const BUDGET_UNIT_BYTES: usize = 32 << 10;
/// How long one thread works through a request's batches. The rest are then spread over the others.
const STINT: Duration = Duration::from_millis(5);

type Produced = Result<Receipt, PartitionError>;

/// Whether neither a wait nor a voucher could change the outcome.
fn is_final(outcome: &Produced) -> bool {
    use PartitionError::{Busy, Contested, Unvouched};
    !matches!(outcome, Err(Busy(_) | Contested { .. } | Unvouched(_)))
}

impl Replica {
    /// Lets other connections have the thread if this one has had its share, counting these bytes.
    pub async fn give_way(bytes: &[u8]) {
        let is_plain = BatchHeader::parse(bytes).and_then(|it| it.codec()) == Ok(Codec::None);
        let most_bytes = bytes.len() * if is_plain { 1 } else { LIGHT_RATIO };
        for _ in 0..=most_bytes / BUDGET_UNIT_BYTES {
            consume_budget().await;
        }
    }

    /// Appends a producer's batch. While the partition is busy it tries until `deadline`.
    pub async fn produce(
        self: &Arc<Self>,
        node: &Arc<Node>,
        bytes: &Bytes,
        terms: Terms,
        deadline: Instant,
    ) -> Produced {
        loop {
            Replica::give_way(bytes).await;
            let progress = self.progress();
            let mut pen = self.pen.clone().lock_owned().await;
            let outcome = match self.produce_if_light(node, &mut pen, bytes, terms) {
                Some(outcome) => {
                    drop(pen);
                    outcome.inspect(|_| self.stir(node))
                }
                None => {
                    let bytes = bytes.clone();
                    self.compute(node, move |replica, node| {
                        replica.write(node, pen, |it, pen, now| it.produce(pen, &bytes, terms, now))
                    })
                    .await
                }
            };
            match outcome {
                Err(PartitionError::Busy(_)) if Instant::now() < deadline => {
                    let _ = timeout_at(deadline.min(Instant::now() + BUSY_RETRY), progress).await;
                }
                _ if self.outlasts_rival(&outcome, deadline).await => {}
                outcome => return outcome,
            }
        }
    }

    /// Settles a batch here and now, or else leaves it to [`Replica::produce`].
    pub fn try_produce(
        self: &Arc<Self>,
        node: &Arc<Node>,
        bytes: &[u8],
        terms: Terms,
    ) -> Option<Produced> {
        let outcome = self.produce_if_light(node, &mut *self.pen.try_lock().ok()?, bytes, terms)?;
        Some(outcome.inspect(|_| self.stir(node))).filter(is_final)
    }

    /// The same for several batches of one topic, on one of its threads.
    pub async fn try_produce_all(
        node: &Arc<Node>,
        batches: Vec<(Arc<Replica>, Bytes)>,
        terms: Terms,
    ) -> Vec<Option<Produced>> {
        let Some((first, _)) = batches.first().cloned() else { return Vec::new() };
        let produce_all = move |_: &Arc<Replica>, node: &Arc<Node>| {
            let began = Instant::now();
            let produce = |(replica, bytes): &(Arc<Replica>, Bytes)| {
                let mut pen = (began.elapsed() < STINT).then(|| replica.pen.try_lock().ok())??;
                let outcome = replica.write_unannounced(node, &mut pen, |it, pen, now| {
                    it.produce(pen, bytes, terms, now)
                });
                Some(outcome).filter(is_final)
            };
            let outcomes = Vec::from_iter(batches.iter().map(produce));
            // Whoever waits for these is woken once, and finds them all.
            let written = batches.iter().zip(&outcomes).filter(|(_, it)| matches!(it, Some(Ok(_))));
            written.for_each(|((replica, _), _)| replica.stir(node));
            outcomes
        };
        first.compute(node, produce_all).await
    }

    fn produce_if_light(
        &self,
        node: &Node,
        pen: &mut Option<Pen>,
        bytes: &[u8],
        terms: Terms,
    ) -> Option<Produced> {
        use BatchError::DecompressedTooLarge;
        if !self.partition.is_light(bytes) {
            return None;
        }
        let terms = Terms { decompressed_max_bytes: LIGHT_RATIO * bytes.len(), ..terms };
        match self.write_unannounced(node, pen, |it, pen, now| it.produce(pen, bytes, terms, now)) {
            Err(PartitionError::Rejected(Rejection::Batch(DecompressedTooLarge { .. }))) => None,
            outcome => Some(outcome),
        }
    }
}
