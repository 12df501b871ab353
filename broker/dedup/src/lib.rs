//! Weirlog's window of record ids, on redb.
