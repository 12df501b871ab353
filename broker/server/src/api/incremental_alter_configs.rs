//! IncrementalAlterConfigs, which is not served yet.

use kafka_protocol::messages::IncrementalAlterConfigsRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: IncrementalAlterConfigsRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("IncrementalAlterConfigs is not served yet".to_owned()))
}
