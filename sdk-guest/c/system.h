// What the SDK needs of its surroundings: the broker in a module, or the C library in a test.

#ifndef WEIRLOG_SYSTEM_H
#define WEIRLOG_SYSTEM_H

#include "weirlog.h"

enum { WL_STDOUT = 1, WL_STDERR = 2 };

void wl_write_line(int descriptor, wl_bytes line);

#endif
