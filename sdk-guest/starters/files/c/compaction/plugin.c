// Keeps the newest few records of each device, which a header names, or else of each key.

#include "sdk/weirlog.h"

static wl_bytes header;
static int64_t keep;

static void configure(wl_config *config) {
    header = wl_config_text(config, "header", "device");
    keep = wl_config_integer(config, "keep", 2);
    if (keep < 1 || keep > UINT32_MAX) {
        config->refusal = wl_text("`keep` is out of range");
    }
}

static wl_verdict standing(const wl_record *record) {
    if (record->value.data && record->value.length == 0) {
        return wl_drop();
    }
    wl_bytes group = wl_record_header(record, header);
    return group.data || record->key.data ? wl_rank(group, record->timestamp_ms, keep) : wl_keep();
}

const wl_plugin weirlog_plugin = {
    .fields = WL_KEY | WL_VALUE | WL_HEADERS, .configure = configure, .standing = standing};
