//! Reads a config into a plugin's fields, one key at a time so that a refusal can name it.

const std = @import("std");

/// Makes a plugin from its config as the broker does. It keeps what it allocates.
pub fn configure(
    comptime Plugin: type,
    allocator: std.mem.Allocator,
    json: []const u8,
) !union(enum) { plugin: Plugin, refusal: []const u8 } {
    const print = std.fmt.allocPrint;
    const options: std.json.ParseOptions = .{ .allocate = .alloc_always };
    const config = try std.json.parseFromSliceLeaky(std.json.Value, allocator, json, options);
    if (config != .object) return .{ .refusal = "the config is not a JSON object" };
    var unread = config.object;
    var plugin: Plugin = undefined;
    inline for (@typeInfo(Plugin).@"struct".fields) |field| {
        const Field = field.type;
        @field(plugin, field.name) = if (unread.fetchOrderedRemove(field.name)) |given|
            std.json.parseFromValueLeaky(Field, allocator, given.value, options) catch
                return .{ .refusal = "`" ++ field.name ++ "` must be a " ++ @typeName(Field) }
        else
            field.defaultValue() orelse return .{ .refusal = "`" ++ field.name ++ "` is missing" };
    }
    if (unread.count() > 0) {
        return .{ .refusal = try print(allocator, "unknown key `{s}`", .{unread.keys()[0]}) };
    }
    if (@hasDecl(Plugin, "prepare")) {
        plugin.prepare(allocator) catch |cause| return .{ .refusal = @errorName(cause) };
    }
    return .{ .plugin = plugin };
}
