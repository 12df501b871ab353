// Comparing, finding and hashing bytes.

#include "weirlog.h"

wl_bytes wl_text(const char *terminated) {
    wl_bytes text = {(const uint8_t *)terminated, 0};
    while (terminated && terminated[text.length]) {
        text.length++;
    }
    return text;
}

bool wl_equal(wl_bytes one, wl_bytes other) {
    if (one.length != other.length || !one.data || !other.data) {
        return !one.data && !other.data;
    }
    for (size_t i = 0; i < one.length; i++) {
        if (one.data[i] != other.data[i]) {
            return false;
        }
    }
    return true;
}

wl_bytes wl_record_header(const wl_record *record, wl_bytes name) {
    for (size_t i = record->header_count; i-- > 0;) {
        if (wl_equal(record->headers[i].key, name)) {
            return record->headers[i].value;
        }
    }
    return (wl_bytes){0};
}

const wl_group *wl_find_group(const wl_partition_log *log, wl_bytes name) {
    for (size_t i = 0; i < log->group_count; i++) {
        if (wl_equal(log->groups[i].name, name)) {
            return &log->groups[i];
        }
    }
    return NULL;
}

uint32_t wl_murmur2(wl_bytes bytes) {
    const uint32_t m = 0x5bd1e995;
    const uint8_t *at = bytes.data;
    uint32_t hash = 0x9747b28c ^ (uint32_t)bytes.length;
    size_t left = bytes.length;
    for (; left >= 4; left -= 4, at += 4) {
        uint32_t word = (at[0] | at[1] << 8 | at[2] << 16 | (uint32_t)at[3] << 24) * m;
        hash = hash * m ^ (word ^ word >> 24) * m;
    }
    if (left > 0) {
        hash = (hash ^ at[0] ^ (left > 1 ? at[1] << 8 : 0) ^ (left > 2 ? at[2] << 16 : 0)) * m;
    }
    hash = (hash ^ hash >> 13) * m;
    return hash ^ hash >> 15;
}

uint32_t wl_partition_for(wl_bytes key, uint32_t count) {
    return (wl_murmur2(key) & 0x7fffffff) % (count ? count : 1);
}

wl_bytes wl_normalize_uuid(wl_bytes id) {
    wl_bytes bare = id;
    if (id.length > 2 && id.data[0] == '{' && id.data[id.length - 1] == '}') {
        bare = (wl_bytes){id.data + 1, id.length - 2};
    }
    if (bare.length != 32 && bare.length != 36) {
        return id;
    }
    uint8_t *normal = wl_alloc(36);
    for (size_t to = 0, from = 0; to < 36; to++) {
        if (to == 8 || to == 13 || to == 18 || to == 23) {
            normal[to] = '-';
            if (bare.length == 36 && bare.data[from++] != '-') {
                return id;
            }
            continue;
        }
        uint8_t digit = bare.data[from++];
        normal[to] = digit | 0x20;
        if ((digit < '0' || digit > '9') && (normal[to] < 'a' || normal[to] > 'f')) {
            return id;
        }
    }
    return (wl_bytes){normal, 36};
}
