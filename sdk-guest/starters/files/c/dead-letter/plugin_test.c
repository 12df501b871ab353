#include <assert.h>

#include "sdk/weirlog.h"

static wl_verdict check(const char *value) {
    return weirlog_plugin.check(&(wl_record){.value = wl_text(value)});
}

// Only an object with the field is accepted.
int main(void) {
    assert(!wl_configure("{\"required\": \"user\"}").data);
    assert(check("{\"user\": 7}").tag == WL_PASS);
    assert(wl_equal(check("{\"user\": null}").bytes, wl_text("the field user is missing")));
    assert(check("user=7").tag == WL_REJECT);
}
