//! Version 1 of the layout in a guest's memory, which docs/abi.md specifies.
//!
//! Nothing here may move or change its meaning. A struct that is reached through a [`Table`], and
//! [`Call`] itself, may grow at its end. Integers are little-endian, and an address is an index
//! into the guest's memory.

/// The ABI version, which every export carries in its name.
pub const VERSION: u32 = 1;
/// The longest id or compaction group.
pub const MAX_ID_BYTES: usize = 256;
/// The length to which a reason is cut.
pub const MAX_REASON_BYTES: usize = 512;

/// The values of [`Call::op`].
pub mod op {
    /// Accept, drop or reject each record.
    pub const VALIDATE: u32 = 1;
    /// Give each record's id.
    pub const IDENTIFY: u32 = 2;
    /// Give each record's partition.
    pub const PLACE: u32 = 3;
    /// Give each dead letter's topic.
    pub const ROUTE: u32 = 4;
    /// Group and rank each record.
    pub const COMPACT: u32 = 5;
    /// Give a partition's new log start.
    pub const RETAIN: u32 = 6;
}

/// The values of [`Verdict::tag`]. Zero is a verdict that was never written.
pub mod tag {
    /// The call's default.
    pub const PASS: u32 = 1;
    /// Discard the record.
    pub const DROP: u32 = 2;
    /// `bytes` is a reason.
    pub const REJECT: u32 = 3;
    /// `bytes` is an id.
    pub const ID: u32 = 4;
    /// `number` is a partition.
    pub const PARTITION: u32 = 5;
    /// `number` is an index into the topics.
    pub const TOPIC: u32 = 6;
    /// Exempt the record from compaction.
    pub const KEEP: u32 = 7;
    /// `bytes` is a group or null, `wide` a rank, and `number` how many to keep.
    pub const RANK: u32 = 8;
    /// `wide` is the new log start.
    pub const START: u32 = 9;
}

/// A value with a fixed layout in a guest's memory.
pub trait Wire: Copy {
    /// Its size in bytes.
    const SIZE: usize;

    /// Reads it from the start of `bytes`, which must hold [`SIZE`](Self::SIZE).
    fn read(bytes: &[u8]) -> Self;

    /// Writes it to the start of `bytes`, which must hold [`SIZE`](Self::SIZE).
    fn write(self, bytes: &mut [u8]);
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl Wire for $int {
            const SIZE: usize = size_of::<Self>();

            #[inline(always)]
            fn read(bytes: &[u8]) -> Self {
                let mut raw = [0; Self::SIZE];
                raw.copy_from_slice(&bytes[..Self::SIZE]);
                Self::from_le_bytes(raw)
            }

            #[inline(always)]
            fn write(self, bytes: &mut [u8]) {
                bytes[..Self::SIZE].copy_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}

integers!(u32, u64, i64);

/// Declares structs field by field with their offsets, and checks that C lays them out alike.
macro_rules! layouts {
    ($(
        $(#[$doc:meta])*
        $name:ident, $size:literal bytes { $($(#[$field_doc:meta])* $at:literal $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(C)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        const _: () = {
            assert!(size_of::<$name>() == $size);
            $(assert!(core::mem::offset_of!($name, $field) == $at);)*
        };

        impl Wire for $name {
            const SIZE: usize = $size;

            #[inline(always)]
            fn read(bytes: &[u8]) -> Self {
                let bytes = &bytes[..$size];
                Self { $($field: Wire::read(&bytes[$at..]),)* }
            }

            #[inline(always)]
            fn write(self, bytes: &mut [u8]) {
                let bytes = &mut bytes[..$size];
                $(self.$field.write(&mut bytes[$at..]);)*
            }
        }
    )*};
}

layouts! {
    /// A run of bytes.
    Span, 8 bytes {
        /// Where it begins. Zero means null.
        0 address: u32,
        /// Its length in bytes.
        4 length: u32,
    }

    /// A run of rows, each aligned to eight bytes.
    Table, 12 bytes {
        /// Where the first row begins.
        0 address: u32,
        /// The number of rows.
        4 count: u32,
        /// The bytes from one row to the next.
        8 stride: u32,
    }

    /// The argument of a call. What its `op` does not use is zero.
    Call, 112 bytes {
        /// The size of this struct as the host wrote it.
        0 size: u32,
        /// The question, from [`op`].
        4 op: u32,
        /// Rows of [`Record`].
        8 records: Table,
        /// Zeroed rows of [`Verdict`] for the guest to fill: one a record, or one for `RETAIN`.
        20 verdicts: Table,
        /// `PLACE`: the partition count.
        32 partitions: u32,
        /// `PLACE`: the client's choice.
        36 chosen: u32,
        /// `ROUTE`: rows of [`Rejection`], one a record.
        40 rejections: Table,
        /// `ROUTE`: rows of [`Span`], the names of the dead-letter topics.
        52 topics: Table,
        /// `RETAIN`: rows of [`Segment`].
        64 segments: Table,
        /// `RETAIN`: rows of [`Group`].
        76 groups: Table,
        /// `RETAIN`: the time.
        88 now_ms: i64,
        /// `RETAIN`: the present log start.
        96 start_offset: i64,
        /// `RETAIN`: the highest log start allowed.
        104 end_offset: i64,
    }

    /// A [`host::Record`](crate::host::Record).
    Record, 48 bytes {
        /// The key.
        0 key: Span,
        /// The value.
        8 value: Span,
        /// The address of an array of [`Header`].
        16 headers: u32,
        /// The length of that array.
        20 header_count: u32,
        /// The timestamp.
        24 timestamp_ms: i64,
        /// The offset, or -1.
        32 offset: i64,
        /// The seed.
        40 seed: u64,
    }

    /// A [`host::Header`](crate::host::Header).
    Header, 16 bytes {
        /// The name, never null.
        0 key: Span,
        /// The value.
        8 value: Span,
    }

    /// A guest's answer.
    Verdict, 24 bytes {
        /// What it is, from [`tag`].
        0 tag: u32,
        /// A partition, a topic's index or a count.
        4 number: u32,
        /// A reason, an id or a group, anywhere in memory.
        8 bytes: Span,
        /// A rank or an offset.
        16 wide: i64,
    }

    /// A [`host::Rejection`](crate::host::Rejection).
    Rejection, 16 bytes {
        /// The reason.
        0 reason: Span,
        /// The number of the rejecting stage's [`Kind`](crate::Kind).
        8 stage: u32,
        /// Zero.
        12 reserved: u32,
    }

    /// A [`host::Segment`](crate::host::Segment).
    Segment, 56 bytes {
        /// The offset at which it begins.
        0 first_offset: i64,
        /// The offset of its last record.
        8 last_offset: i64,
        /// Its size on disk.
        16 size_bytes: u64,
        /// The least timestamp.
        24 min_event_ms: i64,
        /// The greatest timestamp.
        32 max_event_ms: i64,
        /// The time of the first append.
        40 first_append_ms: i64,
        /// The time of the last append.
        48 last_append_ms: i64,
    }

    /// A [`host::Group`](crate::host::Group).
    Group, 16 bytes {
        /// The group's id.
        0 name: Span,
        /// The next offset that it will read.
        8 committed_offset: i64,
    }
}
