#include <assert.h>

#include "sdk/weirlog.h"

static int64_t start(int64_t committed) {
    wl_partition_log log = {
        .now_ms = 1000,
        .end_offset = 20,
        .segments = &(wl_segment){.first_offset = 10, .last_append_ms = 950},
        .segment_count = 1,
        .groups = &(wl_group){wl_text("g"), committed},
        .group_count = 1,
    };
    return weirlog_plugin.start(&log).wide;
}

// Only what is both read and old goes.
int main(void) {
    assert(!wl_configure("{\"group\": \"g\", \"keep_ms\": 100}").data);
    assert(start(4) == 4);
    assert(start(15) == 10);
}
