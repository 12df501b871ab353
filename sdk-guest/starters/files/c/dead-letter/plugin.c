// Accepts JSON objects that have a field, and sends unreadable values to a topic of their own.

#include "sdk/weirlog.h"

#define UNREADABLE "the value is not a JSON object"

static wl_bytes required;

static void configure(wl_config *config) {
    required = wl_config_text(config, "required", "customer");
}

static wl_verdict check(const wl_record *record) {
    if (record->value.length == 0) {
        return record->value.data ? wl_drop() : wl_pass();
    }
    wl_json object = wl_json_parse(record->value);
    if (object.type != WL_JSON_OBJECT) {
        return wl_reject(UNREADABLE);
    }
    wl_json field = wl_json_member(object, required);
    if (field.type == WL_JSON_ABSENT || field.type == WL_JSON_NULL) {
        return wl_reject("the field %.*s is missing", WL_SHOW(required));
    }
    return wl_pass();
}

static size_t route(const wl_record *record, wl_rejection rejection, const wl_bytes *topics,
                    size_t topic_count) {
    (void)record, (void)topics;
    bool is_own = rejection.stage == WL_DEAD_LETTER;
    return is_own && wl_equal(rejection.reason, wl_text(UNREADABLE)) ? topic_count - 1 : 0;
}

const wl_plugin weirlog_plugin = {
    .fields = WL_VALUE, .configure = configure, .check = check, .route = route};
