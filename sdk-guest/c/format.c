// The small part of printf that reasons and log lines need.

#include <stdarg.h>

#include "system.h"

typedef struct {
    size_t length;
    uint8_t data[1024];
} line;

static void append(line *out, wl_bytes bytes) {
    for (size_t i = 0; i < bytes.length && out->length < sizeof out->data; i++) {
        out->data[out->length++] = bytes.data[i];
    }
}

static void append_unsigned(line *out, uint64_t number) {
    uint8_t digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (uint8_t)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    append(out, (wl_bytes){digits + first, sizeof digits - first});
}

static void append_signed(line *out, int64_t number) {
    append(out, wl_text(number < 0 ? "-" : ""));
    append_unsigned(out, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

// Steps over `prefix`, if the format goes on with it.
static bool take(const char **format, const char *prefix) {
    const char *at = *format;
    while (*prefix) {
        if (*at++ != *prefix++) {
            return false;
        }
    }
    *format = at;
    return true;
}

static wl_bytes render(line *out, const char *prefix, const char *format, va_list arguments) {
    out->length = 0;
    append(out, wl_text(prefix));
    while (*format) {
        if (take(&format, "%s")) {
            append(out, wl_text(va_arg(arguments, const char *)));
        } else if (take(&format, "%.*s")) {
            size_t length = (size_t)va_arg(arguments, int);
            append(out, (wl_bytes){(const uint8_t *)va_arg(arguments, const char *), length});
        } else if (take(&format, "%d")) {
            int number = va_arg(arguments, int);
            append_signed(out, number);
        } else if (take(&format, "%u")) {
            unsigned number = va_arg(arguments, unsigned);
            append_unsigned(out, number);
        } else if (take(&format, "%lld")) {
            append_signed(out, va_arg(arguments, long long));
        } else if (take(&format, "%llu")) {
            append_unsigned(out, va_arg(arguments, unsigned long long));
        } else if (take(&format, "%%")) {
            append(out, wl_text("%"));
        } else if (*format == '%') {
            // To go on would give every record the same text, which may be its id.
            wl_write_line(WL_STDERR,
                          wl_text("panic: a format has a conversion that weirlog.h does not list"));
            __builtin_trap();
        } else {
            append(out, (wl_bytes){(const uint8_t *)format++, 1});
        }
    }
    return (wl_bytes){out->data, out->length};
}

wl_bytes wl_copy(wl_bytes bytes) {
    if (!bytes.data) {
        return bytes;
    }
    uint8_t *copy = wl_alloc(bytes.length);
    for (size_t i = 0; i < bytes.length; i++) {
        copy[i] = bytes.data[i];
    }
    return (wl_bytes){copy, bytes.length};
}

wl_bytes wl_format(const char *format, ...) {
    line out;
    va_list arguments;
    va_start(arguments, format);
    wl_bytes text = wl_copy(render(&out, "", format, arguments));
    va_end(arguments);
    return text;
}

void wl_log(const char *format, ...) {
    line out;
    va_list arguments;
    va_start(arguments, format);
    wl_write_line(WL_STDOUT, render(&out, "", format, arguments));
    va_end(arguments);
}

void wl_panic(const char *format, ...) {
    line out;
    va_list arguments;
    va_start(arguments, format);
    wl_write_line(WL_STDERR, render(&out, "panic: ", format, arguments));
    va_end(arguments);
    __builtin_trap();
}
