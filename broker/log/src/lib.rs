//! Weirlog's partition storage: segments, indexes, journal and recovery.
