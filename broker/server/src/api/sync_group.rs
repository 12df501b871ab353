//! SyncGroup, which is not served yet.

use kafka_protocol::messages::SyncGroupRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: SyncGroupRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("SyncGroup is not served yet".to_owned()))
}
