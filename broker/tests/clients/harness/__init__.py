"""Runs real brokers on loopback, and outside Kafka clients against them."""
