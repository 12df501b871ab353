//! Write Weirlog plugins in Zig.
//!
//! A plugin is a struct whose fields are its config, passed to `register`. One public method
//! decides its kind:
//!
//!     pub fn place(self, arena, record: Record, partitions: Partitions) !Placement
//!     pub fn id(self, arena, record: Record) !Identity
//!     pub fn check(self, arena, record: Record) !Decision
//!     pub fn start(self, arena, log: Log) !Start
//!     pub fn standing(self, arena, record: Record) !Standing
//!
//! Beside `check` it may have `pub fn route(self, record, rejection: Rejection, topics) usize`,
//! which picks the topic for a dead letter from any stage. `pub fn prepare(self: *Self, allocator)
//! !void` runs once after the config is read, and an error refuses the config. `pub const fields:
//! Fields` names the parts of a record that it reads.
//!
//! An answer's bytes must outlive the method, so never point to its stack: take them from the
//! arena, which is freed once the verdict has been read. An error is a fault. The answer must depend
//! on the input and the config alone: the broker may ask again, or ask another instance.

const std = @import("std");
const abi = @import("abi.zig");
const keys = @import("keys.zig");

pub const configure = @import("config.zig").configure;
pub const murmur2 = keys.murmur2;
pub const normalizeUuid = keys.normalizeUuid;
pub const partitionFor = keys.partitionFor;

const is_guest = @import("builtin").cpu.arch.isWasm();

/// Makes `Plugin` the module's plugin. Call it from a `comptime` block.
pub fn register(comptime Plugin: type) void {
    if (is_guest) _ = abi.Exports(Plugin);
}

/// Declare this as the root file's `panic`, so that a fault has its message.
pub const panic = std.debug.FullPanic(if (is_guest) abi.panic else std.debug.defaultPanic);

/// Writes a line to the broker's log.
pub fn log(comptime format: []const u8, args: anytype) void {
    if (is_guest) abi.writeLine(1, format, args) else std.debug.print(format ++ "\n", args);
}

/// The stage that a plugin is for.
pub const Kind = enum(u32) { partitioner = 1, dedup, dead_letter, retention, compaction, _ };

/// The parts of a record that a plugin reads. The others are null, and fewer are faster.
pub const Fields = packed struct(u3) {
    key: bool = false,
    value: bool = false,
    headers: bool = false,
};

pub const Header = struct { key: []const u8, value: ?[]const u8 };

/// A Kafka record. Null differs from empty.
pub const Record = struct {
    key: ?[]const u8 = null,
    /// Null in a tombstone.
    value: ?[]const u8 = null,
    headers: []const Header = &.{},
    timestamp_ms: i64 = 0,
    /// -1 on the produce path.
    offset: i64 = -1,
    /// Stands in for randomness. Copies of a record share it, if the topic has dedup.
    seed: u64 = 0,

    /// The value of the last header with this name.
    pub fn header(self: Record, name: []const u8) ?[]const u8 {
        var headers = std.mem.reverseIterator(self.headers);
        while (headers.next()) |it| if (std.mem.eql(u8, it.key, name)) return it.value;
        return null;
    }
};

/// What a partitioner knows of the topic.
pub const Partitions = extern struct {
    count: u32,
    /// The one that the client sent the record to.
    chosen: u32 = 0,

    /// An even spread for records that have nothing to hash.
    pub fn bySeed(self: Partitions, record: Record) u32 {
        return @intCast(record.seed % self.count);
    }
};

/// Why a record became a dead letter.
pub const Rejection = struct { stage: Kind, reason: []const u8 };

/// Event times are those of its records, and append times the broker's.
pub const Segment = extern struct {
    first_offset: i64 = 0,
    last_offset: i64 = 0,
    size_bytes: u64 = 0,
    min_event_ms: i64 = 0,
    max_event_ms: i64 = 0,
    first_append_ms: i64 = 0,
    last_append_ms: i64 = 0,
};

pub const Group = struct { name: []const u8, committed_offset: i64 };

/// A partition, as a retention plugin sees it.
pub const Log = struct {
    now_ms: i64,
    /// The present log start.
    start_offset: i64,
    /// The highest log start that is allowed.
    end_offset: i64,
    /// The oldest is first.
    segments: []const Segment = &.{},
    groups: []const Group = &.{},

    /// The next offset that a consumer group will read, if it has committed one here.
    pub fn committed(self: Log, group: []const u8) ?i64 {
        for (self.groups) |it| if (std.mem.eql(u8, it.name, group)) return it.committed_offset;
        return null;
    }
};

/// `reject` makes the record a dead letter, here and in the next two.
pub const Placement = union(enum) { partition: u32, reject: []const u8 };

/// An id has 1 to 256 bytes.
pub const Identity = union(enum) { id: []const u8, unchecked, reject: []const u8 };

/// `drop` leaves no dead letter.
pub const Decision = union(enum) { accept, drop, reject: []const u8 };

/// The first offset to keep. `reject` deletes nothing.
pub const Start = union(enum) { offset: i64, reject: []const u8 };

/// How a record stands in compaction. `keep` and `reject` both keep it.
pub const Standing = union(enum) { keep, drop, rank: Rank, reject: []const u8 };

/// The `keep` highest ranks of a group stay. A null group is the record's key.
pub const Rank = struct { group: ?[]const u8 = null, rank: i64, keep: u32 = 1 };
