// Gives one key the last partition to itself, and spreads the others over the rest.

#include "sdk/weirlog.h"

static wl_bytes vip;

static void configure(wl_config *config) { vip = wl_config_text(config, "vip", "acme"); }

static wl_verdict place(const wl_record *record, wl_partitions partitions) {
    uint32_t last = partitions.count - 1;
    if (!record->key.data) {
        return wl_partition(record->seed % partitions.count);
    }
    return wl_partition(wl_equal(record->key, vip) ? last : wl_partition_for(record->key, last));
}

const wl_plugin weirlog_plugin = {.fields = WL_KEY, .configure = configure, .place = place};
