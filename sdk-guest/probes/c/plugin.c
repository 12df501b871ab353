#include "sdk/weirlog.h"

static wl_bytes word;

static void configure(wl_config *config) { word = wl_config_text(config, "word", ""); }

__attribute__((noinline)) static void explode(long long offset) {
    wl_panic("boom at %lld", offset);
}

static wl_bytes describe(wl_bytes bytes) {
    if (!bytes.data) {
        return wl_text("null");
    }
    size_t skipped = bytes.length > 64 ? bytes.length - 64 : 0;
    uint32_t hash = wl_murmur2((wl_bytes){bytes.data + skipped, bytes.length - skipped});
    return wl_format("%d/%u", (int)bytes.length, hash);
}

static wl_verdict check(const wl_record *record) {
    if (wl_equal(record->key, wl_text("panic"))) {
        explode(record->offset);
    }
    if (wl_equal(record->key, wl_text("log"))) {
        wl_log("%.*s", WL_SHOW(word));
    }
    wl_bytes text = wl_format("%lld %lld %llu", (long long)record->timestamp_ms,
                              (long long)record->offset, (unsigned long long)record->seed);
    for (size_t i = 0; i <= record->header_count; i++) {
        wl_header it = i == 0 ? (wl_header){record->key, record->value} : record->headers[i - 1];
        wl_bytes key = describe(it.key), value = describe(it.value);
        text = wl_format("%.*s %.*s=%.*s", WL_SHOW(text), WL_SHOW(key), WL_SHOW(value));
    }
    return wl_reject("%.*s", WL_SHOW(text));
}

const wl_plugin weirlog_plugin = {
    .fields = WL_KEY | WL_VALUE | WL_HEADERS, .configure = configure, .check = check};
