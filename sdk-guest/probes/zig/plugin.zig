const std = @import("std");
const weirlog = @import("sdk/weirlog.zig");

const print = std.fmt.allocPrint;

noinline fn explode(offset: i64) void {
    std.debug.panic("boom at {d}", .{offset});
}

fn describe(arena: std.mem.Allocator, bytes: ?[]const u8) ![]const u8 {
    const it = bytes orelse return "null";
    return print(arena, "{d}/{d}", .{ it.len, weirlog.murmur2(it[it.len -| 64..]) });
}

fn append(arena: std.mem.Allocator, text: []const u8, key: ?[]const u8, value: ?[]const u8) ![]u8 {
    return print(arena, "{s} {s}={s}", .{ text, try describe(arena, key), try describe(arena, value) });
}

const Probe = struct {
    word: []const u8,

    pub fn check(self: Probe, arena: std.mem.Allocator, record: weirlog.Record) !weirlog.Decision {
        if (std.mem.eql(u8, record.key orelse "", "panic")) explode(record.offset);
        if (std.mem.eql(u8, record.key orelse "", "log")) weirlog.log("{s}", .{self.word});
        var text = try print(arena, "{d} {d} {d}", .{ record.timestamp_ms, record.offset, record.seed });
        text = try append(arena, text, record.key, record.value);
        for (record.headers) |it| text = try append(arena, text, it.key, it.value);
        return .{ .reject = text };
    }
};

pub const panic = weirlog.panic;
comptime {
    weirlog.register(Probe);
}
