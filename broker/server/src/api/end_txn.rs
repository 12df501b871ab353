//! EndTxn: commits or aborts. It is answered once the decision is committed, and the markers follow.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};
use weirlog_cluster::transactions::Request;

use super::Call;
use super::transactions::{FIRST_VERSION_WITH_FENCED, code, fields, incarnation};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_NEW_EPOCH: i16 = 5;

pub(super) async fn handle(call: Call, request: EndTxnRequest) -> Result<Response, Hangup> {
    if let Err(denied) =
        call.caller.needs(Operation::Write, On::TransactionalId(&request.transactional_id))
    {
        return call.respond(&EndTxnResponse::default().with_error_code(denied.code()));
    }
    let producer = incarnation(request.producer_id, request.producer_epoch);
    let bumps = call.version >= FIRST_VERSION_WITH_NEW_EPOCH;
    let end = Request::End { producer, commits: request.committed, bumps };
    let outcome = call.node.transact(&request.transactional_id, end).await;
    let (id, epoch) = fields(outcome.ok().filter(|_| bumps).map(|(next, _)| next));
    let response = EndTxnResponse::default().with_producer_id(id).with_producer_epoch(epoch);
    call.respond(
        &response.with_error_code(code(&outcome, call.version >= FIRST_VERSION_WITH_FENCED)),
    )
}
