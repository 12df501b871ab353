//! DescribeGroups, which is not served yet.

use kafka_protocol::messages::DescribeGroupsRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: DescribeGroupsRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("DescribeGroups is not served yet".to_owned()))
}
