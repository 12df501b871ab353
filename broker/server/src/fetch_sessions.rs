//! Consumers' incremental fetch sessions.

#[derive(Default)]
pub(crate) struct FetchSessions {}
