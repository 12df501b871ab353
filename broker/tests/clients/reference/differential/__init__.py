"""Holds the same conversations with Kafka and with Weirlog, and compares the answers."""
