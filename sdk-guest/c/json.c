// Reads JSON in place, with no tree.
//
// A `skip_` function takes the position at which its piece begins, and gives the one just after it,
// or NULL if the piece is malformed.

#include "weirlog.h"

enum { MAX_DEPTH = 127 };

typedef const uint8_t *position;

static bool is_at(position at, position end, uint8_t byte) { return at && at < end && *at == byte; }

static position skip_space(position at, position end) {
    while (at && at < end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) {
        at++;
    }
    return at;
}

static position skip_word(position at, position end, const char *word) {
    while (at && *word) {
        at = is_at(at, end, *word++) ? at + 1 : NULL;
    }
    return at;
}

static position skip_digits(position first, position end) {
    position at = first;
    while (at < end && *at >= '0' && *at <= '9') {
        at++;
    }
    return at > first ? at : NULL;
}

static position skip_number(position at, position end) {
    at += is_at(at, end, '-');
    at = is_at(at, end, '0') ? at + 1 : skip_digits(at, end);
    if (is_at(at, end, '.')) {
        at = skip_digits(at + 1, end);
    }
    if (is_at(at, end, 'e') || is_at(at, end, 'E')) {
        at = skip_digits(at + 1 + (is_at(at + 1, end, '+') || is_at(at + 1, end, '-')), end);
    }
    return at;
}

// Skips a backslash, a `u` and four hexadecimal digits.
static position skip_unit(position at, position end, uint32_t *unit) {
    at = skip_word(at, end, "\\u");
    *unit = 0;
    for (int i = 0; i < 4; i++, at++) {
        if (!at || at == end) {
            return NULL;
        }
        bool is_digit = *at >= '0' && *at <= '9';
        uint8_t letter = *at | 0x20;
        if (!is_digit && (letter < 'a' || letter > 'f')) {
            return NULL;
        }
        *unit = *unit * 16 + (is_digit ? *at - '0' : letter - 'a' + 10);
    }
    return at;
}

// Half of a surrogate pair is malformed.
static position skip_escape(position at, position end, uint32_t *character) {
    static const char written[] = "\"\\/bfnrt", meant[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; written[i]; i++) {
        if (is_at(at + 1, end, written[i])) {
            *character = (uint32_t)meant[i];
            return at + 2;
        }
    }
    at = skip_unit(at, end, character);
    if (*character >> 11 != 0xd800 >> 11) {
        return at;
    }
    uint32_t high = *character - 0xd800, low;
    at = skip_unit(at, end, &low);
    *character = 0x10000 + (high << 10) + (low - 0xdc00);
    return high < 0x400 && low - 0xdc00 < 0x400 ? at : NULL;
}

static position skip_multibyte(position at, position end) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    int more = *at >= 0xf0 ? 3 : *at >= 0xe0 ? 2 : 1;
    if (*at < 0xc0 || *at >= 0xf8 || end - at <= more) {
        return NULL;
    }
    uint32_t character = *at++ & 0x3f >> more;
    for (int i = 0; i < more; i++, at++) {
        if (*at >> 6 != 2) {
            return NULL;
        }
        character = character << 6 | (*at & 0x3f);
    }
    bool is_surrogate = character >> 11 == 0xd800 >> 11;
    return character >= least[more] && character <= 0x10ffff && !is_surrogate ? at : NULL;
}

static position skip_string(position at, position end) {
    at = skip_word(at, end, "\"");
    while (at && at < end && *at != '"' && *at >= ' ') {
        uint32_t unused;
        at = *at == '\\'  ? skip_escape(at, end, &unused)
             : *at < 0x80 ? at + 1
                          : skip_multibyte(at, end);
    }
    return skip_word(at, end, "\"");
}

static position skip_value(position at, position end, int depth) {
    if (!at || at == end) {
        return NULL;
    }
    if (*at != '{' && *at != '[') {
        return *at == '"'   ? skip_string(at, end)
               : *at == 't' ? skip_word(at, end, "true")
               : *at == 'f' ? skip_word(at, end, "false")
               : *at == 'n' ? skip_word(at, end, "null")
                            : skip_number(at, end);
    }
    bool is_object = *at == '{';
    const char *close = is_object ? "}" : "]";
    at = depth < MAX_DEPTH ? skip_space(at + 1, end) : NULL;
    for (bool has_more = !is_at(at, end, *close); has_more;) {
        if (is_object) {
            at = skip_word(skip_space(skip_string(at, end), end), end, ":");
        }
        at = skip_space(skip_value(skip_space(at, end), end, depth + 1), end);
        has_more = is_at(at, end, ',');
        at = has_more ? skip_space(at + 1, end) : at;
    }
    return skip_word(at, end, close);
}

static wl_json value_at(position at, position end) {
    position after = skip_value(at, end, 0);
    if (!after) {
        return (wl_json){0};
    }
    wl_json_type type = *at == '{'                 ? WL_JSON_OBJECT
                        : *at == '['               ? WL_JSON_ARRAY
                        : *at == '"'               ? WL_JSON_STRING
                        : *at == 'n'               ? WL_JSON_NULL
                        : *at == 't' || *at == 'f' ? WL_JSON_BOOLEAN
                                                   : WL_JSON_NUMBER;
    return (wl_json){type, {at, (size_t)(after - at)}};
}

static position end_of(wl_bytes bytes) { return bytes.data ? bytes.data + bytes.length : NULL; }

wl_json wl_json_parse(wl_bytes document) {
    position end = end_of(document);
    wl_json value = value_at(skip_space(document.data, end), end);
    return skip_space(end_of(value.source), end) == end ? value : (wl_json){0};
}

bool wl_json_next(wl_json container, wl_json *item) {
    if (container.type != WL_JSON_ARRAY && container.type != WL_JSON_OBJECT) {
        return false;
    }
    position end = end_of(container.source);
    // What comes before an item is one byte: a bracket, a comma or a colon.
    position mark =
        item->source.data ? skip_space(end_of(item->source), end) : container.source.data;
    *item = value_at(skip_space(mark + 1, end), end);
    return item->type != WL_JSON_ABSENT;
}

wl_json wl_json_member(wl_json object, wl_bytes name) {
    wl_json found = {0}, item = {0};
    while (object.type == WL_JSON_OBJECT && wl_json_next(object, &item)) {
        bool is_wanted = wl_equal(wl_json_bytes(item), name);
        wl_json_next(object, &item);
        found = is_wanted ? item : found;
    }
    return found;
}

static size_t write_utf8(uint8_t *out, uint32_t character) {
    size_t more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    for (size_t i = more; i > 0; i--, character >>= 6) {
        out[i] = 0x80 | (character & 0x3f);
    }
    out[0] = (uint8_t)(character | (more ? 0xff80 >> more : 0));
    return more + 1;
}

wl_bytes wl_json_bytes(wl_json value) {
    if (value.type != WL_JSON_STRING) {
        return value.source;
    }
    wl_bytes inner = {value.source.data + 1, value.source.length - 2};
    position at = inner.data, end = inner.data + inner.length;
    while (at < end && *at != '\\') {
        at++;
    }
    if (at == end) {
        return inner;
    }
    uint8_t *out = wl_alloc(inner.length);
    size_t length = 0;
    for (at = inner.data; at && at < end;) {
        if (*at == '\\') {
            uint32_t character;
            at = skip_escape(at, end, &character);
            length += write_utf8(out + length, character);
        } else {
            out[length++] = *at++;
        }
    }
    return (wl_bytes){out, length};
}

bool wl_json_integer(wl_json value, int64_t *out) {
    if (value.type != WL_JSON_NUMBER) {
        return false;
    }
    bool is_negative = value.source.data[0] == '-';
    uint64_t size = 0, most = (uint64_t)INT64_MAX + is_negative;
    for (size_t i = is_negative; i < value.source.length; i++) {
        uint8_t digit = value.source.data[i] - '0';
        if (digit > 9 || size > (most - digit) / 10) {
            return false;
        }
        size = size * 10 + digit;
    }
    *out = (int64_t)(is_negative ? -size : size);
    return true;
}
