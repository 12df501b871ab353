//! Gives one key the last partition to itself, and spreads the others over the rest.

const std = @import("std");
const weirlog = @import("sdk/weirlog.zig");

/// The stage's `config` table.
const Plugin = struct {
    vip: []const u8 = "acme",

    pub const fields: weirlog.Fields = .{ .key = true };

    pub fn place(
        self: Plugin,
        _: std.mem.Allocator,
        record: weirlog.Record,
        partitions: weirlog.Partitions,
    ) !weirlog.Placement {
        const last = partitions.count - 1;
        const key = record.key orelse return .{ .partition = partitions.bySeed(record) };
        const is_vip = std.mem.eql(u8, key, self.vip);
        return .{ .partition = if (is_vip) last else weirlog.partitionFor(key, last) };
    }
};

pub const panic = weirlog.panic;
comptime {
    weirlog.register(Plugin);
}

test "the VIP has the last partition to itself" {
    const plugin: Plugin = .{ .vip = "zenith" };
    const vip = try plugin.place(std.testing.allocator, .{ .key = "zenith" }, .{ .count = 1001 });
    const other = try plugin.place(std.testing.allocator, .{ .key = "21" }, .{ .count = 1001 });
    try std.testing.expectEqual(1000, vip.partition);
    try std.testing.expectEqual(340, other.partition);
}
