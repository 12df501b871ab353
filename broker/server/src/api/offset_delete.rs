//! OffsetDelete, which is not served yet.

use kafka_protocol::messages::OffsetDeleteRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: OffsetDeleteRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("OffsetDelete is not served yet".to_owned()))
}
