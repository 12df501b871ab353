//! Weirlog's metadata quorum: openraft on redb.
