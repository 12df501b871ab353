//! The control batch that ends a transaction on one partition, in Kafka's format.

use serde::{Deserialize, Serialize};

use crate::{
    Batch, BatchBuilder, Codec, Incarnation, LeaderEpoch, Offset, ProducerStamp, Timestamp,
    encode_body,
};

/// A marker's key and its value each begin with this version.
const VERSION: [u8; 2] = [0, 0];

/// The outcome of a producer's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// The producer. Its epoch fences the earlier ones.
    pub producer: Incarnation,
    /// Whether it commits, or aborts.
    pub commits: bool,
    /// The leadership of the coordinator that sent it.
    pub coordinator_epoch: LeaderEpoch,
}

impl Marker {
    /// The marker that a batch holds, if it holds one.
    pub fn of(batch: &Batch<'_>) -> Option<Marker> {
        let (header, mut scratch) = (batch.header(), Vec::new());
        let stamp = header.producer().filter(|_| header.is_control())?;
        let body = batch.records(&mut scratch, 0).ok()?.next()?.ok()?.body;
        let commits = match body.key?.strip_prefix(&VERSION)? {
            [0, 0] => false,
            [0, 1] => true,
            _ => return None,
        };
        let epoch = i32::from_be_bytes(*body.value?.strip_prefix(&VERSION)?.first_chunk()?);
        Some(Marker {
            producer: stamp.incarnation(),
            commits,
            coordinator_epoch: LeaderEpoch(epoch),
        })
    }

    /// Its batch.
    pub fn to_batch(self, offset: Offset, time: Timestamp) -> Batch<'static> {
        let key = [VERSION, [0, self.commits.into()]].concat();
        let value = [&VERSION[..], &self.coordinator_epoch.0.to_be_bytes()].concat();
        let (mut body, mut builder) = (Vec::new(), BatchBuilder::default());
        encode_body(&mut body, Some(&key), Some(&value), std::iter::empty());
        builder.push(offset, time, &body);
        let batch = builder.finish(Codec::None, Some(ProducerStamp::unnumbered(self.producer)));
        batch.expect("it has a record").into_control()
    }
}
