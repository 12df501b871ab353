// Write Weirlog plugins in C, with no C library.
//
// A plugin defines `weirlog_plugin`. Its answer must depend on its input and its config alone: the
// broker may ask again, or ask another instance.

#ifndef WEIRLOG_H
#define WEIRLOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Bytes

// Bytes that end in no terminator. `data` is NULL for null, which differs from empty.
typedef struct {
    const uint8_t *data;
    size_t length;
} wl_bytes;

wl_bytes wl_text(const char *terminated);
bool wl_equal(wl_bytes one, wl_bytes other);

// Memory that is never freed by hand. From `configure` it lasts for ever, and otherwise until the
// verdict has been read. It is aligned to 8 bytes, and not zeroed.
void *wl_alloc(size_t size);
// The same bytes, in memory from `wl_alloc`. Null stays null.
wl_bytes wl_copy(wl_bytes bytes);

// These know %s, %d, %u, %lld, %llu, %% and %.*s, which WL_SHOW fills in. Any other conversion is
// a fault. They cut at 1,024 bytes.
#define WL_SHOW(bytes) (int)(bytes).length, (const char *)(bytes).data
#define WL_PRINTF __attribute__((format(printf, 1, 2)))
WL_PRINTF wl_bytes wl_format(const char *format, ...);
// Writes a line to the broker's log.
WL_PRINTF void wl_log(const char *format, ...);
// Ends the call with a fault.
WL_PRINTF _Noreturn void wl_panic(const char *format, ...);

// The hash that Kafka's Java client applies to keys.
uint32_t wl_murmur2(wl_bytes bytes);
// The partition that the Java client picks for `key`. A count of 0 is taken as 1.
uint32_t wl_partition_for(wl_bytes key, uint32_t count);
// Spells a UUID in lower case with hyphens, and leaves anything else as it is.
wl_bytes wl_normalize_uuid(wl_bytes id);

// JSON

typedef enum {
    WL_JSON_ABSENT,
    WL_JSON_NULL,
    WL_JSON_BOOLEAN,
    WL_JSON_NUMBER,
    WL_JSON_STRING,
    WL_JSON_ARRAY,
    WL_JSON_OBJECT,
} wl_json_type;

// A value inside a document that has been checked, as it is written there.
typedef struct {
    wl_json_type type;
    wl_bytes source;
} wl_json;

// Absent unless all of `document` is JSON in UTF-8, nested at most 127 deep.
wl_json wl_json_parse(wl_bytes document);
// The last member of that name. Absent if there is none, or `object` is not an object.
wl_json wl_json_member(wl_json object, wl_bytes name);
// Steps through an array, or through an object's names and values in turn. `item` starts zeroed.
bool wl_json_next(wl_json container, wl_json *item);
// A string's unescaped UTF-8, or any other value as it is written.
wl_bytes wl_json_bytes(wl_json value);
// Whether `value` is a whole number that fits in `out`.
bool wl_json_integer(wl_json value, int64_t *out);

// Config

// The stage's `config` table. A key that `configure` does not ask for is refused.
typedef struct {
    wl_json object;
    struct wl_asked *asked;
    // Set this to refuse the config with a message.
    wl_bytes refusal;
} wl_config;

wl_json wl_config_json(wl_config *config, const char *key);
wl_bytes wl_config_text(wl_config *config, const char *key, const char *fallback);
int64_t wl_config_integer(wl_config *config, const char *key, int64_t fallback);
// Runs the plugin's `configure` as the broker does, for tests. Gives the refusal, or null.
wl_bytes wl_configure(const char *json);

// What a plugin is asked

typedef enum { WL_PARTITIONER = 1, WL_DEDUP, WL_DEAD_LETTER, WL_RETENTION, WL_COMPACTION } wl_kind;

typedef struct {
    wl_bytes key, value;
} wl_header;

typedef struct {
    // The value is null in a tombstone.
    wl_bytes key, value;
    const wl_header *headers;
    size_t header_count;
    // The offset is -1 on the produce path.
    int64_t timestamp_ms, offset;
    // Stands in for randomness. Copies of a record share it, if the topic has dedup.
    uint64_t seed;
} wl_record;

// The value of the last header with this name, or null.
wl_bytes wl_record_header(const wl_record *record, wl_bytes name);

typedef struct {
    // `chosen` is the one that the client sent the record to.
    uint32_t count, chosen;
} wl_partitions;

// Why a record became a dead letter.
typedef struct {
    wl_bytes reason;
    wl_kind stage;
} wl_rejection;

// Event times are those of its records, and append times the broker's.
typedef struct {
    int64_t first_offset, last_offset;
    uint64_t size_bytes;
    int64_t min_event_ms, max_event_ms, first_append_ms, last_append_ms;
} wl_segment;

typedef struct {
    wl_bytes name;
    int64_t committed_offset;
} wl_group;

// A partition, as a retention plugin sees it. The oldest segment is first.
typedef struct {
    int64_t now_ms, start_offset, end_offset;
    const wl_segment *segments;
    size_t segment_count;
    const wl_group *groups;
    size_t group_count;
} wl_partition_log;

// The consumer group with this name, or NULL if it has committed nothing here.
const wl_group *wl_find_group(const wl_partition_log *log, wl_bytes name);

// What it answers

typedef enum {
    WL_PASS = 1,
    WL_DROP,
    WL_REJECT,
    WL_ID,
    WL_PARTITION,
    WL_KEEP = 7,
    WL_RANK,
    WL_START,
} wl_tag;

// Make one with the helpers below, which copy the bytes that they are given.
typedef struct {
    wl_tag tag;
    uint32_t number;
    wl_bytes bytes;
    int64_t wide;
} wl_verdict;

// The default: accept, no id, stay, delete nothing, or compact by key.
#define wl_pass() ((wl_verdict){.tag = WL_PASS})
// Makes the record a dead letter. In retention and compaction it keeps the data.
#define wl_reject(...) ((wl_verdict){.tag = WL_REJECT, .bytes = wl_format(__VA_ARGS__)})
// From `check` or `standing`: discards the record.
#define wl_drop() ((wl_verdict){.tag = WL_DROP})
// From `place`: a partition below the count.
#define wl_partition(partition) ((wl_verdict){.tag = WL_PARTITION, .number = (partition)})
// From `id`: 1 to 256 bytes.
static inline wl_verdict wl_id(wl_bytes id) {
    return (wl_verdict){.tag = WL_ID, .bytes = wl_copy(id)};
}
// From `start`: the first offset to keep, from `start_offset` to `end_offset` inclusive.
#define wl_start(offset) ((wl_verdict){.tag = WL_START, .wide = (offset)})
// From `standing`: the record stays, and removes no other.
#define wl_keep() ((wl_verdict){.tag = WL_KEEP})
// From `standing`: the `keep` highest ranks of a group stay. A null group is the record's key.
static inline wl_verdict wl_rank(wl_bytes group, int64_t rank, uint32_t keep) {
    return (wl_verdict){.tag = WL_RANK, .bytes = wl_copy(group), .wide = rank, .number = keep};
}

// The plugin

enum { WL_KEY = 1, WL_VALUE = 2, WL_HEADERS = 4 };

// Set one of `place`, `id`, `check`, `start` and `standing`, which decides the plugin's kind.
typedef struct {
    // The parts of a record that it reads, and the others are null. Fewer are faster.
    uint32_t fields;
    void (*configure)(wl_config *config);
    wl_verdict (*place)(const wl_record *record, wl_partitions partitions);
    wl_verdict (*id)(const wl_record *record);
    wl_verdict (*check)(const wl_record *record);
    // Optional beside `check`: the index of the topic that gets a dead letter, from any stage.
    size_t (*route)(const wl_record *record, wl_rejection rejection, const wl_bytes *topics,
                    size_t topic_count);
    wl_verdict (*start)(const wl_partition_log *log);
    wl_verdict (*standing)(const wl_record *record);
} wl_plugin;

extern const wl_plugin weirlog_plugin;

#endif
