//! OffsetCommit, which is not served yet.

use kafka_protocol::messages::OffsetCommitRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: OffsetCommitRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("OffsetCommit is not served yet".to_owned()))
}
