//! Write Weirlog plugins in Rust.
//!
//! A plugin is a type that deserializes from its TOML `config` and implements [`Partitioner`],
//! [`Dedup`] or [`DeadLetter`], or a plain function if it has no config. Its answer must depend
//! on the record and the config alone: the broker may ask again, or ask another instance.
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

mod config;
mod export;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
pub mod json;
mod record;
mod uuid;

use std::{borrow::Cow, fmt};

pub use config::{ConfigError, configure};
pub use record::{Record, Reject};
#[doc(hidden)]
pub use serde as __serde;
pub use uuid::normalize_uuid;
pub use weirlog_abi::{
    Fields, Kind,
    host::{Header, Rejection},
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
