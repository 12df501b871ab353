//! DeleteRecords, which is not served yet.

use kafka_protocol::messages::DeleteRecordsRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: DeleteRecordsRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("DeleteRecords is not served yet".to_owned()))
}
