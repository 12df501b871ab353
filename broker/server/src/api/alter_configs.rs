//! AlterConfigs, which is not served yet.

use kafka_protocol::messages::AlterConfigsRequest;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(_: Call, _: AlterConfigsRequest) -> Result<Response, Hangup> {
    Err(Hangup::Client("AlterConfigs is not served yet".to_owned()))
}
