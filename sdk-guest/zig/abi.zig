//! The guest's side of Weirlog's plugin ABI.

const std = @import("std");
const weirlog = @import("weirlog.zig");

const heap = std.heap.wasm_allocator;
const op_route = 4;

const Span = extern struct {
    address: ?[*]const u8 = null,
    length: usize = 0,

    fn of(data: []const u8) Span {
        // An empty slice may point anywhere, even outside memory.
        return .{ .address = if (data.len > 0) data.ptr else "", .length = data.len };
    }

    /// A plugin may reuse its bytes for the next record.
    fn copy(arena: std.mem.Allocator, data: []const u8) !Span {
        return of(try arena.dupe(u8, data));
    }

    fn bytes(self: Span) ?[]const u8 {
        return if (self.address) |address| address[0..self.length] else null;
    }
};

fn Table(comptime Row: type) type {
    return extern struct {
        address: usize,
        count: usize,
        stride: usize,

        fn row(self: @This(), index: usize) *Row {
            @setRuntimeSafety(false);
            return @ptrFromInt(self.address + index * self.stride);
        }
    };
}

const RecordRow = extern struct {
    key: Span,
    value: Span,
    headers: [*]const extern struct { key: Span, value: Span },
    header_count: usize,
    timestamp_ms: i64,
    offset: i64,
    seed: u64,
};

const Verdict = extern struct {
    tag: enum(u32) { pass = 1, drop, reject, id, partition, topic, keep, rank, start },
    number: u32 = 0,
    bytes: Span = .{},
    wide: i64 = 0,

    inline fn of(arena: std.mem.Allocator, answer: anytype) !Verdict {
        return switch (answer) {
            inline else => |it, name| switch (@field(Name, @tagName(name))) {
                .accept, .unchecked => .{ .tag = .pass },
                .drop => .{ .tag = .drop },
                .keep => .{ .tag = .keep },
                .reject => .{ .tag = .reject, .bytes = try Span.copy(arena, it) },
                .id => .{ .tag = .id, .bytes = try Span.copy(arena, it) },
                .partition => .{ .tag = .partition, .number = it },
                .offset => .{ .tag = .start, .wide = it },
                .rank => .{
                    .tag = .rank,
                    .number = it.keep,
                    .bytes = if (it.group) |group| try Span.copy(arena, group) else .{},
                    .wide = it.rank,
                },
            },
        };
    }

    /// The cases of every kind's answer.
    const Name = enum { accept, unchecked, drop, keep, reject, id, partition, offset, rank };
};

const Call = extern struct {
    size: u32,
    op: u32,
    records: Table(RecordRow),
    verdicts: Table(Verdict),
    partitions: weirlog.Partitions,
    rejections: Table(extern struct { reason: Span, stage: weirlog.Kind }),
    topics: Table(Span),
    segments: Table(weirlog.Segment),
    groups: Table(extern struct { name: Span, committed_offset: i64 }),
    now_ms: i64,
    start_offset: i64,
    end_offset: i64,
};

pub fn Exports(comptime Plugin: type) type {
    return struct {
        const kind: weirlog.Kind = for (.{ "place", "id", "check", "start", "standing" }, 1..) |name, code| {
            if (@hasDecl(Plugin, name)) break @enumFromInt(code);
        } else @compileError("a plugin needs a pub fn place, id, check, start or standing");
        const all: weirlog.Fields = .{ .key = true, .value = true, .headers = true };
        const fields: weirlog.Fields = if (@hasDecl(Plugin, "fields")) Plugin.fields else all;

        var plugin: Plugin = undefined;
        var buffer: []u8 = &.{};
        var scratch: std.heap.ArenaAllocator = .init(heap);

        export fn weirlog_v1_kind() weirlog.Kind {
            return kind;
        }

        export fn weirlog_v1_buffer(size: usize) [*]u8 {
            heap.free(buffer);
            buffer = heap.alloc(u8, size) catch |cause| fail(cause);
            return buffer.ptr;
        }

        export fn weirlog_v1_configure(json: [*]const u8, length: usize, refusal: *Span) i32 {
            switch (weirlog.configure(Plugin, heap, json[0..length]) catch |cause| fail(cause)) {
                .plugin => |configured| plugin = configured,
                .refusal => |message| {
                    refusal.* = Span.of(message);
                    return -1;
                },
            }
            return @as(u3, @bitCast(fields));
        }

        export fn weirlog_v1_call(call: *const Call) void {
            _ = scratch.reset(.free_all);
            const arena = scratch.allocator();
            if (kind == .retention) return retain(arena, call.*) catch |cause| fail(cause);
            if (kind == .dead_letter and call.op == op_route) {
                return route(arena, call.*) catch |cause| fail(cause);
            }
            answer(arena, call.*) catch |cause| fail(cause);
        }

        fn answer(arena: std.mem.Allocator, call: Call) !void {
            for (0..call.records.count) |index| {
                const record = try read(arena, call.records.row(index));
                call.verdicts.row(index).* = try Verdict.of(arena, try switch (kind) {
                    .partitioner => plugin.place(arena, record, call.partitions),
                    .dedup => plugin.id(arena, record),
                    .dead_letter => plugin.check(arena, record),
                    else => plugin.standing(arena, record),
                });
            }
        }

        fn route(arena: std.mem.Allocator, call: Call) !void {
            const topics = try arena.alloc([]const u8, call.topics.count);
            for (topics, 0..) |*topic, index| topic.* = call.topics.row(index).bytes().?;
            for (0..call.records.count) |index| {
                const row, const verdict = .{ call.rejections.row(index), call.verdicts.row(index) };
                verdict.tag = .topic;
                if (@hasDecl(Plugin, "route")) verdict.number = plugin.route(
                    try read(arena, call.records.row(index)),
                    .{ .stage = row.stage, .reason = row.reason.bytes().? },
                    topics,
                );
            }
        }

        fn retain(arena: std.mem.Allocator, call: Call) !void {
            const segments = try arena.alloc(weirlog.Segment, call.segments.count);
            for (segments, 0..) |*segment, index| segment.* = call.segments.row(index).*;
            const groups = try arena.alloc(weirlog.Group, call.groups.count);
            for (groups, 0..) |*group, index| {
                const row = call.groups.row(index);
                group.* = .{ .name = row.name.bytes().?, .committed_offset = row.committed_offset };
            }
            call.verdicts.row(0).* = try Verdict.of(arena, try plugin.start(arena, .{
                .now_ms = call.now_ms,
                .start_offset = call.start_offset,
                .end_offset = call.end_offset,
                .segments = segments,
                .groups = groups,
            }));
        }

        inline fn read(arena: std.mem.Allocator, row: *const RecordRow) !weirlog.Record {
            var headers: []weirlog.Header = &.{};
            if (fields.headers) headers = try arena.alloc(weirlog.Header, row.header_count);
            for (headers, row.headers) |*header, it| {
                header.* = .{ .key = it.key.bytes().?, .value = it.value.bytes() };
            }
            return .{
                .key = row.key.bytes(),
                .value = row.value.bytes(),
                .headers = headers,
                .timestamp_ms = row.timestamp_ms,
                .offset = row.offset,
                .seed = row.seed,
            };
        }
    };
}

extern "wasi_snapshot_preview1" fn fd_write(u32, [*]const Span, usize, *usize) u32;

pub fn writeLine(descriptor: u32, comptime format: []const u8, args: anytype) void {
    var buffer: [1024]u8 = undefined;
    var line: std.Io.Writer = .fixed(&buffer);
    // A line that is too long is cut.
    line.print(format, args) catch {};
    var written: usize = 0;
    _ = fd_write(descriptor, &.{ Span.of(line.buffered()), Span.of("\n") }, 2, &written);
}

pub fn panic(message: []const u8, _: ?usize) noreturn {
    writeLine(2, "panic: {s}", .{message});
    @trap();
}

fn fail(cause: anyerror) noreturn {
    panic(@errorName(cause), null);
}
