// The surroundings of a plugin in a native test.

#include "system.h"

#ifndef __wasm__

#include <stdio.h>
#include <stdlib.h>

void *wl_alloc(size_t size) { return malloc(size + 1); }

void wl_write_line(int descriptor, wl_bytes line) {
    (void)fprintf(descriptor == WL_STDOUT ? stdout : stderr, "%.*s\n", WL_SHOW(line));
}

#endif
