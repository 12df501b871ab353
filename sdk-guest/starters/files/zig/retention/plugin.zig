//! Deletes what a consumer group has read, except in segments that were written lately.

const std = @import("std");
const weirlog = @import("sdk/weirlog.zig");

/// The stage's `config` table.
const Plugin = struct {
    group: []const u8 = "billing",
    keep_ms: i64 = 3_600_000,

    pub fn start(self: Plugin, arena: std.mem.Allocator, log: weirlog.Log) !weirlog.Start {
        var offset = log.committed(self.group) orelse return .{
            .reject = try std.fmt.allocPrint(arena, "the group {s} has committed nothing", .{self.group}),
        };
        for (log.segments) |segment| {
            const is_recent = segment.last_append_ms > log.now_ms - self.keep_ms;
            if (is_recent) offset = @min(offset, segment.first_offset);
        }
        return .{ .offset = std.math.clamp(offset, log.start_offset, log.end_offset) };
    }
};

pub const panic = weirlog.panic;
comptime {
    weirlog.register(Plugin);
}

test "only what is both read and old goes" {
    const plugin: Plugin = .{ .group = "g", .keep_ms = 100 };
    for ([_]i64{ 4, 15 }, [_]i64{ 4, 10 }) |committed, expected| {
        const start = try plugin.start(std.testing.allocator, .{
            .now_ms = 1000,
            .start_offset = 0,
            .end_offset = 20,
            .segments = &.{.{ .first_offset = 10, .last_append_ms = 950 }},
            .groups = &.{.{ .name = "g", .committed_offset = committed }},
        });
        try std.testing.expectEqual(expected, start.offset);
    }
}
