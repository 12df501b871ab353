//! AddPartitionsToTxn: adds partitions to a transaction, all or none.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use weirlog_cluster::transactions::{Request, TRANSACTIONS_TOPIC};

use super::Call;
use super::transactions::{FIRST_VERSION_WITH_FENCED, code, incarnation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: AddPartitionsToTxnRequest,
) -> Result<Response, Hangup> {
    let (view, topics) = (call.node.view(), &request.v3_and_below_topics);
    let find = |topic: &str, index: i32| match view.offset_key(topic, index) {
        _ if topic == TRANSACTIONS_TOPIC => Err(ResponseError::TopicAuthorizationFailed),
        found => {
            found.map(|(_, partition)| partition).ok_or(ResponseError::UnknownTopicOrPartition)
        }
    };
    let named = topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|index| find(&topic.name, *index)));
    let shared_code = match named.collect::<Result<Vec<_>, _>>() {
        Err(_) => ResponseError::OperationNotAttempted.code(),
        Ok(partitions) => {
            let producer =
                incarnation(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch);
            let add = Request::Add { producer, partitions };
            let outcome = call.node.transact(&request.v3_and_below_transactional_id, add).await;
            code(&outcome, call.version >= FIRST_VERSION_WITH_FENCED)
        }
    };
    let results = topics.iter().filter(|topic| !topic.partitions.is_empty()).map(|topic| {
        let partitions = topic.partitions.iter().map(|index| {
            let code = find(&topic.name, *index).map_or_else(|error| error.code(), |_| shared_code);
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
