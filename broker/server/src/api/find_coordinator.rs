//! FindCoordinator: the node that leads the partition of an internal topic that holds a group or a
//! transactional id. The topic is created if need be.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use weirlog_cluster::groups::{Groups, OFFSETS_TOPIC};
use weirlog_cluster::transactions::{TRANSACTIONS_TOPIC, Transactions};

use super::groups::text;
use super::{ApiError, Call};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_BATCHED_VERSION: i16 = 4;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(super) async fn handle(
    call: Call,
    request: FindCoordinatorRequest,
) -> Result<Response, Hangup> {
    let keys = match call.version >= FIRST_BATCHED_VERSION {
        true => request.coordinator_keys,
        false => vec![request.key],
    };
    let admit = |key: &str| {
        let on = match request.key_type {
            GROUP => On::Group(key),
            TRANSACTION => On::TransactionalId(key),
            other => {
                let why = format!("Weirlog has no coordinators of type {other}");
                return Err(ApiError::invalid_request(why));
            }
        };
        Ok(call.caller.needs(Operation::Describe, on)?)
    };
    let admitted: Vec<_> = keys.iter().map(|key| admit(key)).collect();
    let (topic, exists) = match request.key_type {
        _ if admitted.iter().all(Result::is_err) => ("", Ok(())),
        GROUP => (OFFSETS_TOPIC, call.node.ensure_topic::<Groups>().await),
        _ => (TRANSACTIONS_TOPIC, call.node.ensure_topic::<Transactions>().await),
    };
    let exists = exists.map_err(unavailable);
    let mut found = keys.into_iter().zip(admitted).map(|(key, admitted)| {
        let found = admitted.and(exists.clone()).and_then(|()| coordinator_of(&call, topic, &key));
        let found = found.unwrap_or_else(|error| {
            let none = Coordinator::default().with_node_id(BrokerId(-1)).with_port(-1);
            none.with_error_code(error.code()).with_error_message(error.text())
        });
        found.with_key(key)
    });
    let response = FindCoordinatorResponse::default();
    if call.version >= FIRST_BATCHED_VERSION {
        return call.respond(&response.with_coordinators(found.collect()));
    }
    let found = found.next().expect("such a request has one key");
    let response =
        response.with_error_code(found.error_code).with_error_message(found.error_message);
    call.respond(&response.with_node_id(found.node_id).with_host(found.host).with_port(found.port))
}

fn coordinator_of(call: &Call, topic: &str, key: &str) -> Result<Coordinator, ApiError> {
    let view = call.node.view();
    let leader = view.home_of(topic, key).and_then(|home| view.leader_of(home));
    let (id, _, broker) =
        leader.ok_or_else(|| unavailable(format!("its partition of {topic} has no leader")))?;
    let address = call.caller.way_to(broker);
    let address = address.ok_or_else(|| unavailable(format!("node {id} lacks this listener")))?;
    Ok(Coordinator::default()
        .with_node_id(BrokerId(id.0))
        .with_host(text(&address.host))
        .with_port(address.port.into()))
}

fn unavailable(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(ResponseError::CoordinatorNotAvailable, cause)
}
