// Takes each record's id from a header. Every spelling of a UUID is the same id.

#include "sdk/weirlog.h"

static wl_bytes header;

static void configure(wl_config *config) { header = wl_config_text(config, "header", "id"); }

static wl_verdict id(const wl_record *record) {
    wl_bytes found = wl_record_header(record, header);
    if (!found.data) {
        return wl_reject("the header %.*s is missing", WL_SHOW(header));
    }
    // A producer sends an empty id to skip the check.
    return found.length == 0 ? wl_pass() : wl_id(wl_normalize_uuid(found));
}

const wl_plugin weirlog_plugin = {.fields = WL_HEADERS, .configure = configure, .id = id};
