//! CreatePartitions, which is not served yet.

use kafka_protocol::messages::CreatePartitionsRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: CreatePartitionsRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("CreatePartitions is not served yet".to_owned()))
}
