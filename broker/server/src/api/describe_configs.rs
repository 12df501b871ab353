//! DescribeConfigs, which is not served yet.

use kafka_protocol::messages::DescribeConfigsRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: DescribeConfigsRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("DescribeConfigs is not served yet".to_owned()))
}
