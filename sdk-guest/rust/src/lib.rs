//! Write Weirlog plugins in Rust.
//!
//! A plugin is a type that deserializes from its TOML `config` and implements [`Partitioner`],
//! [`Dedup`], [`DeadLetter`], [`Retention`] or [`Compaction`], or a plain function if it has no
//! config. Its answer must depend on its input and the config alone: the broker may ask again, or
//! ask another instance.
//!
//! ```
//! use weirlog_sdk::{Partitioner, Partitions, Record, Reject, json::Pointer, partition_for};
//!
//! #[derive(serde::Deserialize)]
//! struct ByField {
//!     pointer: Pointer,
//! }
//!
//! impl Partitioner for ByField {
//!     fn place(&self, record: &Record, partitions: Partitions) -> Result<u32, Reject> {
//!         Ok(partition_for(&record.field(&self.pointer)?, partitions.count))
//!     }
//! }
//!
//! weirlog_sdk::export!(partitioner: ByField);
//!
//! // The same code runs natively, so a test needs no WebAssembly.
//! let plugin: ByField = weirlog_sdk::configure(r#"{"pointer": "/user"}"#).unwrap();
//! let record = Record { value: Some(br#"{"user": "21"}"#), ..Record::default() };
//! assert_eq!(plugin.place(&record, Partitions { count: 1000, chosen: 0 }), Ok(340));
//! ```

mod age;
mod config;
mod export;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
pub mod json;
mod record;
mod uuid;

use std::{borrow::Cow, fmt};

pub use age::Age;
pub use config::{ConfigError, configure};
pub use record::{Record, Reject};
#[doc(hidden)]
pub use serde as __serde;
pub use uuid::normalize_uuid;
pub use weirlog_abi::{
    Fields, Kind,
    host::{Group, Header, Log, Rejection, Segment},
    murmur2, partition_for,
    wire::MAX_ID_BYTES,
};

/// What a partitioner knows of the topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partitions {
    /// How many partitions there are: at least one.
    pub count: u32,
    /// The one that the client sent the record to.
    pub chosen: u32,
}

impl Partitions {
    /// An even spread for records that have nothing to hash.
    #[inline]
    pub fn by_seed(self, record: &Record) -> u32 {
        (record.seed % u64::from(self.count.max(1))) as u32
    }
}

/// Chooses each record's partition.
pub trait Partitioner {
    /// The parts of a record that [`place`](Self::place) reads. Fewer are faster.
    fn fields(&self) -> Fields {
        Fields::ALL
    }

    /// A partition below `partitions.count`. Answer `partitions.chosen` to leave the record be.
    fn place(&self, record: &Record, partitions: Partitions) -> Result<u32, Reject>;
}

/// A record's identity: 1 to [`MAX_ID_BYTES`] bytes, best borrowed from the record.
pub type Id<'a> = Cow<'a, [u8]>;

/// Derives the id by which the broker finds duplicates.
pub trait Dedup {
    /// The parts of a record that [`id`](Self::id) reads. Fewer are faster.
    fn fields(&self) -> Fields {
        Fields::ALL
    }

    /// The record's id, or `None` to store the record unchecked.
    fn id<'a>(&self, record: &Record<'a>) -> Result<Option<Id<'a>>, Reject>;
}

/// What becomes of a record that is not rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It goes on to the next stage.
    Accept,
    /// It is discarded, and leaves no dead letter.
    Drop,
}

/// Validates records, and routes the dead letters of every stage.
pub trait DeadLetter {
    /// The parts of a record that the other methods read. Fewer are faster.
    fn fields(&self) -> Fields {
        Fields::ALL
    }

    /// Accepts, drops or rejects a record.
    fn check(&self, record: &Record) -> Result<Decision, Reject>;

    /// The index in `topics` of the one that gets this dead letter. By default, the first.
    fn route(&self, _record: &Record, _rejection: Rejection, _topics: &[&str]) -> usize {
        0
    }
}

/// Chooses where each partition's log starts.
pub trait Retention {
    /// The first offset to keep, from `log.start_offset` to `log.end_offset` inclusive. A rejection
    /// deletes nothing, and its reason shows in `weirlog topic describe`.
    fn start(&self, log: &Log) -> Result<i64, Reject>;
}

/// How a record stands in compaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing<'a> {
    /// It stays, and removes no other.
    Keep,
    /// It goes.
    Drop,
    /// It competes with the others of its group. A tombstone does not: it removes those before it.
    Rank {
        /// The group, of up to [`MAX_ID_BYTES`] bytes, or `None` for the record's key.
        group: Option<Cow<'a, [u8]>>,
        /// The higher the better. The later record wins a tie.
        rank: i64,
        /// It stays if fewer than this many outrank it: at least one.
        keep: u32,
    },
}

/// Decides which records outlive compaction.
pub trait Compaction {
    /// The parts of a record that [`standing`](Self::standing) reads. Fewer are faster.
    fn fields(&self) -> Fields {
        Fields::ALL
    }

    /// How a record stands. One that is rejected stays, and is counted as unreadable.
    fn standing<'a>(&self, record: &Record<'a>) -> Result<Standing<'a>, Reject>;
}

/// Writes a line to the broker's log, with the arguments of `format!`.
#[macro_export]
macro_rules! log {
    ($($argument:tt)*) => {
        $crate::write_log(::core::format_args!($($argument)*))
    };
}

#[doc(hidden)]
pub fn write_log(line: fmt::Arguments<'_>) {
    #[cfg(target_arch = "wasm32")]
    guest::write_line(guest::STDOUT, line);
    #[cfg(not(target_arch = "wasm32"))]
    println!("{line}");
}
