//! DescribeLogDirs, which is not served yet.

use kafka_protocol::messages::DescribeLogDirsRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: DescribeLogDirsRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("DescribeLogDirs is not served yet".to_owned()))
}
