//! Keeps the newest few records of each device, which a header names, or else of each key.

const std = @import("std");
const weirlog = @import("sdk/weirlog.zig");

/// The stage's `config` table.
const Plugin = struct {
    header: []const u8 = "device",
    keep: u32 = 2,

    pub fn standing(self: Plugin, _: std.mem.Allocator, record: weirlog.Record) !weirlog.Standing {
        if (record.value) |value| if (value.len == 0) return .drop;
        const group = record.header(self.header);
        if (group == null and record.key == null) return .keep;
        return .{ .rank = .{ .group = group, .rank = record.timestamp_ms, .keep = self.keep } };
    }
};

pub const panic = weirlog.panic;
comptime {
    weirlog.register(Plugin);
}

test "a record is ranked by time among those of its device" {
    const plugin: Plugin = .{ .header = "unit", .keep = 3 };
    const standing = try plugin.standing(std.testing.allocator, .{
        .headers = &.{.{ .key = "unit", .value = "pump-1" }},
        .timestamp_ms = 1700,
    });
    const expected: weirlog.Rank = .{ .group = "pump-1", .rank = 1700, .keep = 3 };
    try std.testing.expectEqualDeep(expected, standing.rank);
}
