"""Checks against Apache Kafka itself: its answers, and its command-line tools."""
