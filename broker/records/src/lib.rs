//! Kafka record batches and the names of things in Weirlog.
//!
//! Everything that reads a batch here borrows from it, checks every length, and decompresses only
//! up to a stated limit.

mod append;
mod batch;
mod builder;
mod compression;
mod lz4;
mod marker;
mod names;
mod record;
mod varint;

pub use append::{Append, Parcel, Spooled, Tally};
pub use batch::{Batch, BatchError, BatchHeader, ProducerStamp};
pub use builder::{BatchBuilder, encode_body, extend_body};
pub use compression::Codec;
pub use marker::Marker;
pub use names::*;
pub use record::{Body, Header, Record, Records};
pub use varint::take as take_varint;
