//! Heartbeat, which is not served yet.

use kafka_protocol::messages::HeartbeatRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: HeartbeatRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("Heartbeat is not served yet".to_owned()))
}
