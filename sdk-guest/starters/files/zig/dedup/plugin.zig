//! Takes each record's id from a header. Every spelling of a UUID is the same id.

const std = @import("std");
const weirlog = @import("sdk/weirlog.zig");

/// The stage's `config` table.
const Plugin = struct {
    header: []const u8 = "id",

    pub const fields: weirlog.Fields = .{ .headers = true };

    pub fn id(self: Plugin, arena: std.mem.Allocator, record: weirlog.Record) !weirlog.Identity {
        const found = record.header(self.header) orelse return .{
            .reject = try std.fmt.allocPrint(arena, "the header {s} is missing", .{self.header}),
        };
        // A producer sends an empty id to skip the check.
        return if (found.len == 0) .unchecked else .{ .id = try weirlog.normalizeUuid(arena, found) };
    }
};

pub const panic = weirlog.panic;
comptime {
    weirlog.register(Plugin);
}

test "the id is the header in its normal form" {
    var arena: std.heap.ArenaAllocator = .init(std.testing.allocator);
    defer arena.deinit();
    const plugin: Plugin = .{ .header = "guid" };
    const header: weirlog.Header = .{ .key = "guid", .value = "6F1C2A9E83B44D579A0E5C7D1B2F3A41" };
    const identity = try plugin.id(arena.allocator(), .{ .headers = &.{header} });
    try std.testing.expectEqualStrings("6f1c2a9e-83b4-4d57-9a0e-5c7d1b2f3a41", identity.id);
    try std.testing.expect(try plugin.id(arena.allocator(), .{}) == .reject);
}
