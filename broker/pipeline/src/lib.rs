//! Weirlog's pipelines: their configuration, and how verdicts become an append.
