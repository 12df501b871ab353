//! ListTransactions: the transactional ids that this node coordinates. A client asks every node.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use regex_lite::{Regex, RegexBuilder};
use weirlog_cluster::transactions::{State, Transaction};

use super::Call;
use super::groups::text;
use super::transactions::code;
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

/// Kafka knows these too, and lists no transaction in either.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];
/// Matching takes time in proportion to a pattern's compiled size.
const MAX_PATTERN_BYTES: usize = 64 << 10;

pub(super) async fn handle(
    call: Call,
    request: ListTransactionsRequest,
) -> Result<Response, Hangup> {
    let response = ListTransactionsResponse::default();
    let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
    let Some(pattern) = pattern.map_or(Some(None), |pattern| whole_match(pattern).map(Some)) else {
        return call
            .respond(&response.with_error_code(ResponseError::InvalidRegularExpression.code()));
    };
    let states: BTreeSet<&str> = request.state_filters.iter().map(|state| state.as_str()).collect();
    let producers: BTreeSet<i64> = request.producer_id_filters.iter().map(|id| id.0).collect();
    let now = call.node.now().wall;
    let is_wanted = |transaction: &Transaction| {
        (states.is_empty() || states.contains(transaction.state.name()))
            && (producers.is_empty() || producers.contains(&transaction.producer.id.0))
            && (request.duration_filter < 0
                || now.0 - transaction.started_at.0 > request.duration_filter)
    };

    let (shards, mut listed) = (call.node.transactions().all().await, Vec::new());
    for shard in shards.iter().flatten() {
        // A shard that has just closed has no ids here any more.
        let _ = shard.read(|transactions| {
            listed.extend(transactions.iter().filter(|(_, it)| is_wanted(it)).map(|(id, it)| {
                TransactionState::default()
                    .with_transactional_id(text(id).into())
                    .with_producer_id(it.producer.id.0.into())
                    .with_transaction_state(it.state.name().into())
            }));
        });
    }
    listed.retain(|it| {
        call.caller.may(Operation::Describe, On::TransactionalId(&it.transactional_id))
    });
    if let Some(pattern) = pattern {
        let sift = move || {
            listed.into_iter().filter(|it| pattern.is_match(&it.transactional_id)).collect()
        };
        listed = call.node.in_background(sift).await;
    }
    let is_known = |name: &str| {
        State::ALL.iter().any(|(_, known)| *known == name) || PASSING_STATES.contains(&name)
    };
    let unknown = states.into_iter().filter(|name| !is_known(name)).map(text).collect();
    let response =
        response.with_error_code(code(&shards, true)).with_unknown_state_filters(unknown);
    call.respond(&response.with_transaction_states(listed))
}

fn whole_match(pattern: &str) -> Option<Regex> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return None;
    }
    let compile =
        |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build().ok();
    // By itself first, so that no bracket in it can close the group around it.
    compile(pattern).and_then(|_| compile(&format!("^(?:{pattern})$")))
}
