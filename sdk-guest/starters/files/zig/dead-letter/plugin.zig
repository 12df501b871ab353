//! Accepts JSON objects that have a field, and sends unreadable values to a topic of their own.

const std = @import("std");
const weirlog = @import("sdk/weirlog.zig");

const unreadable = "the value is not a JSON object";

/// The stage's `config` table.
const Plugin = struct {
    required: []const u8 = "customer",

    pub const fields: weirlog.Fields = .{ .value = true };

    pub fn check(self: Plugin, arena: std.mem.Allocator, record: weirlog.Record) !weirlog.Decision {
        const value = record.value orelse return .accept;
        if (value.len == 0) return .drop;
        const options: std.json.ParseOptions = .{ .duplicate_field_behavior = .use_last };
        const json = std.json.parseFromSliceLeaky(std.json.Value, arena, value, options) catch .null;
        if (json != .object) return .{ .reject = unreadable };
        if ((json.object.get(self.required) orelse .null) != .null) return .accept;
        return .{ .reject = try std.fmt.allocPrint(arena, "the field {s} is missing", .{self.required}) };
    }

    pub fn route(
        _: Plugin,
        _: weirlog.Record,
        rejection: weirlog.Rejection,
        topics: []const []const u8,
    ) usize {
        const is_own = rejection.stage == .dead_letter;
        return if (is_own and std.mem.eql(u8, rejection.reason, unreadable)) topics.len - 1 else 0;
    }
};

pub const panic = weirlog.panic;
comptime {
    weirlog.register(Plugin);
}

test "only an object with the field is accepted" {
    var arena: std.heap.ArenaAllocator = .init(std.testing.allocator);
    defer arena.deinit();
    const plugin: Plugin = .{ .required = "user" };
    const present = try plugin.check(arena.allocator(), .{ .value = "{\"user\": 7}" });
    const absent = try plugin.check(arena.allocator(), .{ .value = "{\"user\": null}" });
    try std.testing.expect(present == .accept);
    try std.testing.expectEqualStrings("the field user is missing", absent.reject);
}
