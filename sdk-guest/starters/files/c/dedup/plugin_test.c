#include <assert.h>

#include "sdk/weirlog.h"

// The id is the header in its normal form.
int main(void) {
    assert(!wl_configure("{\"header\": \"guid\"}").data);
    wl_header header = {wl_text("guid"), wl_text("6F1C2A9E83B44D579A0E5C7D1B2F3A41")};
    wl_verdict verdict = weirlog_plugin.id(&(wl_record){.headers = &header, .header_count = 1});
    assert(wl_equal(verdict.bytes, wl_text("6f1c2a9e-83b4-4d57-9a0e-5c7d1b2f3a41")));
    assert(weirlog_plugin.id(&(wl_record){0}).tag == WL_REJECT);
}
