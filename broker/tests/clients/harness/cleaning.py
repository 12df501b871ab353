"""Settings under which records are deleted and compacted within moments."""

# For nodes.
QUICK_CLEANER = {
    "log.cleaner.backoff.ms": "100",
    "log.retention.check.interval.ms": "100",
    "weirlog.checkpoint.interval.ms": "200",
}
# For topics.
QUICK_COMPACTION = {
    "cleanup.policy": "compact",
    "delete.retention.ms": "100",
    "max.compaction.lag.ms": "200",
    "min.cleanable.dirty.ratio": "0",
    "segment.ms": "100",
}
