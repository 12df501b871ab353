//! TxnOffsetCommit: stores a group's offsets in a transaction. They count once that commits.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use weirlog_cluster::groups::{Claim, Commit, Committed, GroupError, OffsetKey};
use weirlog_records::{LeaderEpoch, Offset};

use super::Call;
use super::groups::code;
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
    let (view, at) = (call.node.view(), call.node.now().wall);
    let (mut offsets, mut topics) = (Vec::new(), Vec::new());
    let admitted = call
        .caller
        .needs(Operation::Write, On::TransactionalId(&request.transactional_id))
        .and_then(|()| call.caller.needs(Operation::Read, On::Group(&request.group_id)));
    for topic in request.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
        let allowed = admitted
            .clone()
            .and_then(|()| call.caller.needs(Operation::Read, On::Topic(&topic.name)));
        let partitions = topic.partitions.iter().map(|partition| {
            let answer = TxnOffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index);
            if let Err(denied) = &allowed {
                return answer.with_error_code(denied.code());
            }
            let Some((topic_id, key)) = view.offset_key(&topic.name, partition.partition_index)
            else {
                return answer.with_error_code(ResponseError::UnknownTopicOrPartition.code());
            };
            let committed = Committed {
                topic_id: Some(topic_id),
                offset: Offset(partition.committed_offset),
                leader_epoch: LeaderEpoch(partition.committed_leader_epoch),
                metadata: partition.committed_metadata.as_deref().unwrap_or_default().to_owned(),
                at,
                expires_at: None,
            };
            offsets.push((key, committed));
            answer
        });
        let answer = TxnOffsetCommitResponseTopic::default().with_name(topic.name.clone());
        topics.push(answer.with_partitions(partitions.collect()));
    }

    if !offsets.is_empty() {
        let verdicts = commit(&call, &request, offsets).await;
        let known =
            topics.iter_mut().flat_map(|it| &mut it.partitions).filter(|it| it.error_code == 0);
        for (index, partition) in known.enumerate() {
            partition.error_code =
                verdicts.as_ref().map_or_else(|code| *code, |all| code(&all[index]));
        }
    }
    call.respond(&TxnOffsetCommitResponse::default().with_topics(topics))
}

/// Gives whether each offset was taken, or the code for all.
async fn commit(
    call: &Call,
    request: &TxnOffsetCommitRequest,
    offsets: Vec<(OffsetKey, Committed)>,
) -> Result<Vec<Result<(), GroupError>>, i16> {
    let of_group = |error| match error {
        GroupError::NotFound => ResponseError::IllegalGeneration.code(),
        error => code::<()>(&Err(error)),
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
