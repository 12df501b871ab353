"""Kafka's command-line tools, run against three Weirlog nodes."""
