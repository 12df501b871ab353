//! LeaveGroup, which is not served yet.

use kafka_protocol::messages::LeaveGroupRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: LeaveGroupRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("LeaveGroup is not served yet".to_owned()))
}
