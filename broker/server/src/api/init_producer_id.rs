//! InitProducerId: a new id for an idempotent producer.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(call: Call, request: InitProducerIdRequest) -> Result<Response, Hangup> {
    let id = match request.transactional_id {
        Some(id) if id.is_empty() => Err(ResponseError::InvalidRequest),
        Some(_) => Err(ResponseError::CoordinatorNotAvailable),
        None if (request.producer_id.0 == -1) != (request.producer_epoch == -1) => {
            Err(ResponseError::InvalidRequest)
        }
        None => {
            call.node.new_producer_id().await.map_err(|_| ResponseError::CoordinatorLoadInProgress)
        }
    };
    let response = InitProducerIdResponse::default();
    call.respond(&match id {
        Ok(id) => response.with_producer_id(ProducerId(id.0)).with_producer_epoch(0),
        Err(error) => response
            .with_error_code(error.code())
            .with_producer_id(ProducerId(-1))
            .with_producer_epoch(-1),
    })
}
