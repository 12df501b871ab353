//! OffsetFetch, which is not served yet.

use kafka_protocol::messages::OffsetFetchRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: OffsetFetchRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("OffsetFetch is not served yet".to_owned()))
}
