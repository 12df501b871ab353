//! AddOffsetsToTxn: adds a group's partition of the offsets topic to a transaction.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use weirlog_cluster::coordination::TopicPartition;
use weirlog_cluster::groups::{Groups, OFFSETS_TOPIC};
use weirlog_cluster::transactions::{Request, TransactionError};

use super::Call;
use super::transactions::{FIRST_VERSION_WITH_FENCED, code, incarnation};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: AddOffsetsToTxnRequest,
) -> Result<Response, Hangup> {
    if let Err(denied) = call
        .caller
        .needs(Operation::Write, On::TransactionalId(&request.transactional_id))
        .and_then(|()| call.caller.needs(Operation::Read, On::Group(&request.group_id)))
    {
        return call.respond(&AddOffsetsToTxnResponse::default().with_error_code(denied.code()));
    }
    let add = async {
        call.node.ensure_topic::<Groups>().await.map_err(|_| TransactionError::Unavailable)?;
        let home = call.node.view().home_of(OFFSETS_TOPIC, &request.group_id);
        let index = home.ok_or(TransactionError::Unavailable)?.index;
        let partitions = vec![TopicPartition { topic: OFFSETS_TOPIC.into(), index }];
        let producer = incarnation(request.producer_id, request.producer_epoch);
        call.node.transact(&request.transactional_id, Request::Add { producer, partitions }).await
    };
    let error_code = code(&add.await, call.version >= FIRST_VERSION_WITH_FENCED);
    call.respond(&AddOffsetsToTxnResponse::default().with_error_code(error_code))
}
