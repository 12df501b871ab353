// Deletes what a consumer group has read, except in segments that were written lately.

#include "sdk/weirlog.h"

static wl_bytes group_name;
static int64_t keep_ms;

static void configure(wl_config *config) {
    group_name = wl_config_text(config, "group", "billing");
    keep_ms = wl_config_integer(config, "keep_ms", 3600000);
}

static int64_t least(int64_t one, int64_t other) { return one < other ? one : other; }

static wl_verdict start(const wl_partition_log *log) {
    const wl_group *group = wl_find_group(log, group_name);
    if (!group) {
        return wl_reject("the group %.*s has committed nothing", WL_SHOW(group_name));
    }
    int64_t offset = least(group->committed_offset, log->end_offset);
    for (size_t i = 0; i < log->segment_count; i++) {
        if (log->segments[i].last_append_ms > log->now_ms - keep_ms) {
            offset = least(offset, log->segments[i].first_offset);
        }
    }
    return offset > log->start_offset ? wl_start(offset) : wl_pass();
}

const wl_plugin weirlog_plugin = {.configure = configure, .start = start};
