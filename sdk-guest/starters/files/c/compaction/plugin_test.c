#include <assert.h>

#include "sdk/weirlog.h"

// A record is ranked by time among those of its device.
int main(void) {
    assert(!wl_configure("{\"header\": \"unit\", \"keep\": 3}").data);
    wl_header header = {wl_text("unit"), wl_text("pump-1")};
    wl_record record = {.headers = &header, .header_count = 1, .timestamp_ms = 1700};
    wl_verdict verdict = weirlog_plugin.standing(&record);
    assert(wl_equal(verdict.bytes, header.value) && verdict.wide == 1700 && verdict.number == 3);
    assert(weirlog_plugin.standing(&(wl_record){0}).tag == WL_KEEP);
}
