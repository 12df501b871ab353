//! FindCoordinator: the node that leads the partition of an internal topic that holds a group or a
//! transactional id. The topic is created if need be.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use weirlog_cluster::groups::{Groups, OFFSETS_TOPIC};
use weirlog_cluster::transactions::{TRANSACTIONS_TOPIC, Transactions};

use super::{ApiError, Call};
use crate::connection::Hangup;
use crate::coordinator::text;
use crate::node::View;
use crate::response::Response;

const FIRST_BATCHED_VERSION: i16 = 4;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(super) async fn handle(
    call: Call,
    request: FindCoordinatorRequest,
) -> Result<Response, Hangup> {
    let served = match request.key_type {
        GROUP => {
            call.node.ensure_topic::<Groups>().await.map(|()| OFFSETS_TOPIC).map_err(unavailable)
        }
        TRANSACTION => call
            .node
            .ensure_topic::<Transactions>()
            .await
            .map(|()| TRANSACTIONS_TOPIC)
            .map_err(unavailable),
        other => Err(ApiError::new(
            ResponseError::InvalidRequest,
            format!("Weirlog has no coordinators of type {other}"),
        )),
    };
    let view = call.node.view();
    let find = |key: &str| {
        served.clone().and_then(|topic| coordinator_of(&view, topic, key)).unwrap_or_else(|error| {
            let none = Coordinator::default().with_node_id(BrokerId(-1)).with_port(-1);
            none.with_error_code(error.code()).with_error_message(error.text())
        })
    };
    let response = FindCoordinatorResponse::default();
    if call.version >= FIRST_BATCHED_VERSION {
        let found = request.coordinator_keys.into_iter().map(|key| find(&key).with_key(key));
        return call.respond(&response.with_coordinators(found.collect()));
    }
    let found = find(&request.key);
    let response =
        response.with_error_code(found.error_code).with_error_message(found.error_message);
    call.respond(&response.with_node_id(found.node_id).with_host(found.host).with_port(found.port))
}

fn coordinator_of(view: &View, topic: &str, key: &str) -> Result<Coordinator, ApiError> {
    let leader = view.home_of(topic, key).and_then(|home| view.leadership_of(home));
    let (id, broker) = leader
        .and_then(|(id, _)| view.metadata.brokers().get_key_value(&id))
        .ok_or_else(|| unavailable(format!("its partition of {topic} has no leader")))?;
    Ok(Coordinator::default()
        .with_node_id(BrokerId(id.0))
        .with_host(text(&broker.endpoint.host))
        .with_port(broker.endpoint.port.into()))
}

fn unavailable(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(ResponseError::CoordinatorNotAvailable, cause)
}
