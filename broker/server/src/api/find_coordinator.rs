//! FindCoordinator. There is none yet, for groups or for transactions. The API is advertised all the
//! same, because older releases of librdkafka turn lz4 off for a broker without it.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_BATCHED_VERSION: i16 = 4;

pub(super) async fn handle(
    call: Call,
    request: FindCoordinatorRequest,
) -> Result<Response, Hangup> {
    let code = ResponseError::CoordinatorNotAvailable.code();
    let message = Some(StrBytes::from_static_str(
        "this release of Weirlog has no consumer groups or transactions",
    ));
    let response = FindCoordinatorResponse::default();
    if call.version < FIRST_BATCHED_VERSION {
        let response = response.with_error_code(code).with_error_message(message);
        return call.respond(&response.with_node_id(BrokerId(-1)).with_port(-1));
    }
    let none = Coordinator::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_node_id(BrokerId(-1))
        .with_port(-1);
    call.respond(&response.with_coordinators(
        request.coordinator_keys.into_iter().map(|key| none.clone().with_key(key)).collect(),
    ))
}
