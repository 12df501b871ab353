//! AddPartitionsToTxn: adds partitions to a transaction, all or none.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use weirlog_cluster::transactions::{Request, TRANSACTIONS_TOPIC};

use super::Call;
use super::transactions::{FIRST_VERSION_WITH_FENCED, code, incarnation};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: AddPartitionsToTxnRequest,
) -> Result<Response, Hangup> {
    let (view, topics) = (call.node.view(), &request.v3_and_below_topics);
    let id = On::TransactionalId(&request.v3_and_below_transactional_id);
    let admitted = call.caller.needs(Operation::Write, id);
    let find = |topic: &str, index: i32| {
        let allowed =
            admitted.clone().and_then(|()| call.caller.needs(Operation::Write, On::Topic(topic)));
        allowed.map_err(|denied| denied.error())?;
        if topic == TRANSACTIONS_TOPIC {
            return Err(ResponseError::TopicAuthorizationFailed);
        }
        let found = view.offset_key(topic, index);
        found.map(|(_, partition)| partition).ok_or(ResponseError::UnknownTopicOrPartition)
    };
    let named = topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|index| find(&topic.name, *index)));
    let found: Vec<_> = named.collect();
    let shared_code = match found.iter().cloned().collect::<Result<Vec<_>, _>>() {
        Ok(partitions) if admitted.is_ok() => {
            let producer =
                incarnation(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch);
            let add = Request::Add { producer, partitions };
            let outcome = call.node.transact(&request.v3_and_below_transactional_id, add).await;
            code(&outcome, call.version >= FIRST_VERSION_WITH_FENCED)
        }
        _ => ResponseError::OperationNotAttempted.code(),
    };
    let mut found = found.into_iter();
    let results = topics.iter().filter(|topic| !topic.partitions.is_empty()).map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut found).map(|(index, found)| {
            let code = found.map_or_else(|error| error.code(), |_| shared_code);
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(*index)
                .with_partition_error_code(code)
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    call.respond(
        &AddPartitionsToTxnResponse::default()
            .with_results_by_topic_v3_and_below(results.collect()),
    )
}
