//! Runs retention and compaction.
