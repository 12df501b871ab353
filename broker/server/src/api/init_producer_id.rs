//! InitProducerId: a new id for an idempotent producer, or the next epoch of a transactional id.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use weirlog_cluster::transactions::{Request, TransactionError};
use weirlog_records::{Incarnation, ProducerEpoch};

use super::Call;
use super::transactions::{code, fields, incarnation};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_FENCED: i16 = 4;

pub(super) async fn handle(call: Call, request: InitProducerIdRequest) -> Result<Response, Hangup> {
    let admitted = match &request.transactional_id {
        Some(id) => {
            call.caller.needs(Operation::Write, On::TransactionalId(id)).map_err(|it| it.code())
        }
        None if call.caller.may(Operation::IdempotentWrite, On::Cluster) => Ok(()),
        None => (call.caller.needs_on_some_topic(Operation::Write))
            .map_err(|_| ResponseError::ClusterAuthorizationFailed.code()),
    };
    if let Err(code) = admitted {
        let response = InitProducerIdResponse::default().with_producer_epoch(-1);
        return call.respond(&response.with_error_code(code));
    }
    let (id, epoch) = (request.producer_id, request.producer_epoch);
    let outcome = match &request.transactional_id {
        _ if (id.0 == -1) != (epoch == -1) => Err(TransactionError::InvalidId),
        Some(name) => {
            let held = (id.0 != -1).then(|| incarnation(id, epoch));
            let init = Request::Init { timeout_ms: request.transaction_timeout_ms, held };
            call.node.transact(name, init).await.map(|(producer, _)| producer)
        }
        None => match call.node.new_producer_id().await {
            Ok(id) => Ok(Incarnation { id, epoch: ProducerEpoch(0) }),
            Err(_) => Err(TransactionError::NeedsProducerId),
        },
    };
    let (id, epoch) = fields(outcome.ok());
    let response =
        InitProducerIdResponse::default().with_producer_id(id).with_producer_epoch(epoch);
    call.respond(
        &response.with_error_code(code(&outcome, call.version >= FIRST_VERSION_WITH_FENCED)),
    )
}
