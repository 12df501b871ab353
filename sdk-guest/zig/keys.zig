//! Kafka's key hash, and the normal form of a UUID.

const std = @import("std");

/// The hash that Kafka's Java client applies to keys.
pub fn murmur2(bytes: []const u8) u32 {
    @setRuntimeSafety(false);
    const m: u32 = 0x5bd1e995;
    var hash: u32 = 0x9747b28c ^ @as(u32, @truncate(bytes.len));
    var rest = bytes;
    while (rest.len >= 4) : (rest = rest[4..]) {
        const word = std.mem.readInt(u32, rest[0..4], .little) *% m;
        hash = (hash *% m) ^ ((word ^ (word >> 24)) *% m);
    }
    if (rest.len > 2) hash ^= @as(u32, rest[2]) << 16;
    if (rest.len > 1) hash ^= @as(u32, rest[1]) << 8;
    if (rest.len > 0) hash = (hash ^ rest[0]) *% m;
    hash = (hash ^ (hash >> 13)) *% m;
    return hash ^ (hash >> 15);
}

/// The partition that the Java client picks for `key`. A count of 0 is taken as 1.
pub fn partitionFor(key: []const u8, count: u32) u32 {
    return (murmur2(key) & 0x7fffffff) % @max(count, 1);
}

/// Spells a UUID in lower case with hyphens, and leaves anything else as it is. A UUID is 32
/// hexadecimal digits, with all four hyphens or none, with or without braces.
pub fn normalizeUuid(arena: std.mem.Allocator, id: []const u8) ![]const u8 {
    const has_braces = id.len > 2 and id[0] == '{' and id[id.len - 1] == '}';
    const bare = if (has_braces) id[1 .. id.len - 1] else id;
    if (bare.len != 32 and bare.len != 36) return id;
    var normal = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx".*;
    var from: usize = 0;
    for (&normal) |*to| {
        if (to.* == '-' and bare.len == 32) continue;
        const fits = if (to.* == '-') bare[from] == '-' else std.ascii.isHex(bare[from]);
        if (!fits) return id;
        to.* = std.ascii.toLower(bare[from]);
        from += 1;
    }
    return arena.dupe(u8, &normal);
}
