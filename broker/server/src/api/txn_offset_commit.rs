//! TxnOffsetCommit: stores a group's offsets in a transaction. They count once that commits.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use weirlog_cluster::groups::{Claim, Commit, Committed, GroupError, OffsetKey};

use super::Call;
use super::commits::{Admitted, Asked, Verdicts, fill_in};
use super::groups::error_code;
use super::transactions::{MAX_VOUCHERS, incarnation, refusal};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::peers::Enrol;
use crate::response::Response;

const FIRST_VERSION_WITH_ABORTABLE: i16 = 4;
const FIRST_VERSION_THAT_ADDS: i16 = 5;

pub(super) async fn handle(
    call: Call,
    request: TxnOffsetCommitRequest,
) -> Result<Response, Hangup> {
    let (mut admitted, mut topics) = (Admitted::new(&call, None), Vec::new());
    let may_commit = call
        .caller
        .needs(Operation::Write, On::TransactionalId(&request.transactional_id))
        .and_then(|()| call.caller.needs(Operation::Read, On::Group(&request.group_id)));
    for topic in request.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
        let allowed = may_commit
            .clone()
            .and_then(|()| call.caller.needs(Operation::Read, On::Topic(&topic.name)));
        let partitions = topic.partitions.iter().map(|partition| {
            let asked = Asked {
                index: partition.partition_index,
                offset: partition.committed_offset,
                leader_epoch: partition.committed_leader_epoch,
                metadata: &partition.committed_metadata,
            };
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(asked.index)
                .with_error_code(admitted.offer(&allowed, &topic.name, asked))
        });
        let answer = TxnOffsetCommitResponseTopic::default().with_name(topic.name.clone());
        topics.push(answer.with_partitions(partitions.collect()));
    }

    if !admitted.offsets.is_empty() {
        let verdicts = commit(&call, &request, admitted.offsets).await;
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        fill_in(partitions.map(|partition| &mut partition.error_code), &verdicts);
    }
    call.respond(&TxnOffsetCommitResponse::default().with_topics(topics))
}

async fn commit(
    call: &Call,
    request: &TxnOffsetCommitRequest,
    offsets: Vec<(OffsetKey, Committed)>,
) -> Verdicts {
    let of_group = |error| match error {
        GroupError::NotFound => ResponseError::IllegalGeneration.code(),
        error => error_code(&error),
    };
    let shard = call.node.groups().of_named(&request.group_id).await.map_err(of_group)?;
    let producer = incarnation(request.producer_id, request.producer_epoch);
    let (id, adds) =
        (request.transactional_id.to_string(), call.version >= FIRST_VERSION_THAT_ADDS);
    let enrol = Enrol { id, producer, partition: shard.id(), adds };
    let claim = Claim {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
    };
    for _ in 0..MAX_VOUCHERS {
        let start = shard.voucher_start().map_err(of_group)?;
        let voucher = call.node.vouch(enrol.clone(), start).await.map_err(|error| {
            let lasting = refusal(error, call.version >= FIRST_VERSION_WITH_ABORTABLE);
            lasting.unwrap_or(ResponseError::CoordinatorLoadInProgress).code()
        })?;
        let commit =
            Commit { claim, offsets: offsets.clone(), transaction: Some((producer, voucher)) };
        let asked = shard.ask(&call.node, |groups, ticket, now| {
            groups.commit(&request.group_id, commit, ticket, now)
        });
        let (verdicts, awaited) = asked.map_err(of_group)?;
        match awaited.written().await {
            Err(GroupError::Overtaken) => {}
            written => return written.map(|()| verdicts).map_err(of_group),
        }
    }
    Err(of_group(GroupError::Overtaken))
}
