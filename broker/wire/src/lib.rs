//! Kafka framing and a small client for Weirlog.
