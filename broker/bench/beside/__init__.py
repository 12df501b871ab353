"""Weirlog beside Apache Kafka, one part of docs/performance.md to a module."""
