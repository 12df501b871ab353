//! ListGroups, which is not served yet.

use kafka_protocol::messages::ListGroupsRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: ListGroupsRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("ListGroups is not served yet".to_owned()))
}
