// The guest's side of Weirlog's plugin ABI. On wasm32, weirlog.h's structs are the ABI's rows.
//
// The heap is a stack: what `configure` allocated, the host's buffer, and one call's allocations.

#ifdef __wasm__

#include "system.h"

#define EXPORT(name) __attribute__((export_name("weirlog_v1_" #name)))

enum { PAGE_BYTES = 65536, OP_ROUTE = 4, TAG_TOPIC = 6 };

typedef struct {
    uint8_t *rows;
    size_t count, stride;
} table;

typedef struct {
    uint32_t size, op;
    table records, verdicts;
    wl_partitions partitions;
    table rejections, topics, segments, groups;
    int64_t now_ms, start_offset, end_offset;
} call;

_Static_assert(sizeof(call) == 112 && sizeof(wl_record) == 48 && sizeof(wl_verdict) == 24, "ABI");

extern uint8_t heap_base __asm__("__heap_base");
static uint8_t *configured_end = &heap_base, *buffer_end = &heap_base, *heap_end = &heap_base;

__attribute__((import_module("wasi_snapshot_preview1"), import_name("fd_write"))) int
wasi_write(int descriptor, const wl_bytes *pieces, size_t count, size_t *written);

void wl_write_line(int descriptor, wl_bytes line) {
    size_t written;
    wasi_write(descriptor, (wl_bytes[]){line, wl_text("\n")}, 2, &written);
}

void *wl_alloc(size_t size) {
    uint64_t padded = ((uint64_t)size + 7) / 8 * 8;
    size_t pages = ((uintptr_t)heap_end + padded) / PAGE_BYTES + 1;
    size_t present = __builtin_wasm_memory_size(0);
    if (pages > present && __builtin_wasm_memory_grow(0, pages - present) == SIZE_MAX) {
        __builtin_trap();
    }
    heap_end += padded;
    return heap_end - padded;
}

static void *row(table of, size_t index) { return of.rows + index * of.stride; }

// The host's rows may be longer than ours, so an array of them is a copy.
static void *to_array(table of, size_t row_bytes) {
    uint8_t *array = wl_alloc(of.count * row_bytes);
    for (size_t i = 0; i < of.count * row_bytes; i++) {
        array[i] = ((uint8_t *)row(of, i / row_bytes))[i % row_bytes];
    }
    return array;
}

EXPORT(kind) wl_kind wl_export_kind(void) {
    const wl_plugin *it = &weirlog_plugin;
    if (!!it->place + !!it->id + !!it->check + !!it->start + !!it->standing != 1) {
        wl_panic("weirlog_plugin must set one of place, id, check, start and standing");
    }
    return it->place   ? WL_PARTITIONER
           : it->id    ? WL_DEDUP
           : it->check ? WL_DEAD_LETTER
           : it->start ? WL_RETENTION
                       : WL_COMPACTION;
}

EXPORT(buffer) void *wl_export_buffer(size_t size) {
    heap_end = configured_end;
    void *buffer = wl_alloc(size);
    buffer_end = heap_end;
    return buffer;
}

EXPORT(configure) int32_t wl_export_configure(const char *json, size_t length, wl_bytes *refusal) {
    // The plugin may keep pointers into its config, and the buffer will be overwritten.
    char *copy = wl_alloc(length + 1);
    for (size_t i = 0; i < length; i++) {
        copy[i] = json[i];
    }
    copy[length] = 0;
    *refusal = wl_configure(copy);
    configured_end = buffer_end = heap_end;
    return refusal->data ? -1 : (int32_t)weirlog_plugin.fields;
}

static void route(const call *it) {
    const wl_bytes *topics = to_array(it->topics, sizeof(wl_bytes));
    for (size_t i = 0; i < it->records.count; i++) {
        wl_verdict *verdict = row(it->verdicts, i);
        const wl_rejection *rejection = row(it->rejections, i);
        verdict->tag = (wl_tag)TAG_TOPIC;
        if (weirlog_plugin.route) {
            verdict->number =
                weirlog_plugin.route(row(it->records, i), *rejection, topics, it->topics.count);
        }
    }
}

static void retain(const call *it) {
    wl_partition_log log = {
        .now_ms = it->now_ms,
        .start_offset = it->start_offset,
        .end_offset = it->end_offset,
        .segments = to_array(it->segments, sizeof(wl_segment)),
        .segment_count = it->segments.count,
        .groups = to_array(it->groups, sizeof(wl_group)),
        .group_count = it->groups.count,
    };
    *(wl_verdict *)row(it->verdicts, 0) = weirlog_plugin.start(&log);
}

EXPORT(call) void wl_export_call(const call *it) {
    const wl_plugin *plugin = &weirlog_plugin;
    heap_end = buffer_end;
    if (plugin->start) {
        retain(it);
    } else if (plugin->check && it->op == OP_ROUTE) {
        route(it);
    } else {
        const table records = it->records, verdicts = it->verdicts;
        for (size_t i = 0; i < records.count; i++) {
            const wl_record *record = row(records, i);
            *(wl_verdict *)row(verdicts, i) = plugin->place ? plugin->place(record, it->partitions)
                                              : plugin->id  ? plugin->id(record)
                                              : plugin->check ? plugin->check(record)
                                                              : plugin->standing(record);
        }
    }
}

#endif
