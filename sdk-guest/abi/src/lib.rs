//! The binary interface between Weirlog and its plugins.
//!
//! [`wire`] is what crosses into a guest's memory, and never changes its meaning. [`host`] is the
//! same conversation as Rust types, so that the broker can speak it without linking a runtime.

#![no_std]

extern crate alloc;

pub mod host;
mod murmur;
mod verdicts;
pub mod wire;

use core::{fmt, ops::BitOr};

pub use murmur::{murmur2, partition_for};

/// The stage that a plugin is written for. The discriminant is its number on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// Chooses a record's partition.
    Partitioner = 1,
    /// Derives the id by which duplicates are found.
    Dedup = 2,
    /// Accepts, drops or rejects records, and chooses a topic for each dead letter.
    DeadLetter = 3,
    /// Moves the start of a partition's log.
    Retention = 4,
    /// Groups and ranks records, of which the best are kept.
    Compaction = 5,
}

impl Kind {
    /// The kind with this number on the wire.
    pub fn from_code(code: u32) -> Option<Self> {
        [Self::Partitioner, Self::Dedup, Self::DeadLetter, Self::Retention, Self::Compaction]
            .into_iter()
            .find(|&kind| kind as u32 == code)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Partitioner => "partitioner",
            Self::Dedup => "dedup",
            Self::DeadLetter => "dead-letter",
            Self::Retention => "retention",
            Self::Compaction => "compaction",
        })
    }
}

/// The parts of a record that a plugin reads. The others are not copied to it, and read as null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields(u32);

impl Fields {
    /// Only the timestamp, offset and seed, which every plugin gets.
    pub const NONE: Self = Self(0);
    /// The key.
    pub const KEY: Self = Self(1);
    /// The value.
    pub const VALUE: Self = Self(2);
    /// The headers.
    pub const HEADERS: Self = Self(4);
    /// The key, the value and the headers.
    pub const ALL: Self = Self(7);

    /// Whether every field of `other` is in this set.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// The set as it is on the wire.
    pub const fn bits(self) -> u32 {
        self.0
    }

    /// The set with these bits, unless one of them has no meaning.
    pub const fn from_bits(bits: u32) -> Option<Self> {
        if Self::ALL.contains(Self(bits)) { Some(Self(bits)) } else { None }
    }
}

impl BitOr for Fields {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
