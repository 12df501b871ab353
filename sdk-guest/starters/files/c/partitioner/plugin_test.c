#include <assert.h>

#include "sdk/weirlog.h"

static uint32_t place(const char *key) {
    wl_record record = {.key = wl_text(key)};
    return weirlog_plugin.place(&record, (wl_partitions){.count = 1001}).number;
}

// The VIP has the last partition to itself.
int main(void) {
    assert(!wl_configure("{\"vip\": \"zenith\"}").data);
    assert(place("zenith") == 1000);
    assert(place("21") == 340);
}
