//! Retention, compaction and DeleteRecords.
