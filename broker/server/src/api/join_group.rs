//! JoinGroup, which is not served yet.

use kafka_protocol::messages::JoinGroupRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: JoinGroupRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("JoinGroup is not served yet".to_owned()))
}
