//! DescribeTransactions: what the coordinator has stored for some transactional ids.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};
use weirlog_cluster::transactions::{Transaction, TransactionError};

use super::Call;
use super::groups::{Allowance, text};
use super::transactions::code;
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: DescribeTransactionsRequest,
) -> Result<Response, Hangup> {
    let (lookup, mut allowance) = (call.node.transactions(), Allowance::new(&call.node));
    let mut states = Vec::new();
    for id in request.transactional_ids {
        if let Err(denied) = call.caller.needs(Operation::Describe, On::TransactionalId(&id)) {
            let state = TransactionState::default().with_error_code(denied.code());
            states.push(state.with_transactional_id(id));
            continue;
        }
        let shard =
            if id.is_empty() { Err(TransactionError::InvalidId) } else { lookup.of(&id).await };
        let mut state = match shard.and_then(|shard| shard.read(|all| all.get(&id).map(describe))) {
            Ok(Some(state)) => state,
            Ok(None) => TransactionState::default()
                .with_error_code(ResponseError::TransactionalIdNotFound.code()),
            failed => TransactionState::default().with_error_code(code(&failed, true)),
        };
        state.topics.retain(|it| call.caller.may(Operation::Describe, On::Topic(&it.topic)));
        for topic in &state.topics {
            allowance.spend(topic.topic.len() + size_of_val(&topic.partitions[..]))?;
        }
        states.push(state.with_transactional_id(id));
    }
    call.respond(&DescribeTransactionsResponse::default().with_transaction_states(states))
}

fn describe(transaction: &Transaction) -> TransactionState {
    let partitions: Vec<_> = transaction.partitions.iter().collect();
    let topics = partitions.chunk_by(|one, other| one.topic == other.topic).map(|partitions| {
        TopicData::default()
            .with_topic(text(&*partitions[0].topic).into())
            .with_partitions(partitions.iter().map(|partition| partition.index.0).collect())
    });
    TransactionState::default()
        .with_transaction_state(transaction.state.name().into())
        .with_transaction_timeout_ms(transaction.timeout_ms)
        .with_transaction_start_time_ms(transaction.started_at.0)
        .with_producer_id(transaction.producer.id.0.into())
        .with_producer_epoch(transaction.producer.epoch.0)
        .with_topics(topics.collect())
}
