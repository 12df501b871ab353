//! DeleteGroups, which is not served yet.

use kafka_protocol::messages::DeleteGroupsRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: DeleteGroupsRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("DeleteGroups is not served yet".to_owned()))
}
