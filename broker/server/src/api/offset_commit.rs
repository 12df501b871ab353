//! OffsetCommit: stores a group's offsets, and answers once every in-sync replica has them.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use weirlog_cluster::groups::{Claim, Commit, Committed, GroupError, OffsetKey};

use super::Call;
use super::commits::{Admitted, Asked, Verdicts, fill_in};
use super::groups::error_code;
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_GROUP_NOT_FOUND: i16 = 9;
/// In place of a time of retention, it leaves that to the broker.
const DEFAULT_RETENTION: i64 = -1;

pub(super) async fn handle(call: Call, request: OffsetCommitRequest) -> Result<Response, Hangup> {
    let retention_ms = Some(request.retention_time_ms).filter(|ms| *ms != DEFAULT_RETENTION);
    let (mut admitted, mut topics) = (Admitted::new(&call, retention_ms), Vec::new());
    let may_commit = call.caller.needs(Operation::Read, On::Group(&request.group_id));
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
            OffsetCommitResponsePartition::default()
                .with_partition_index(asked.index)
                .with_error_code(admitted.offer(&allowed, &topic.name, asked))
        });
        let answer = OffsetCommitResponseTopic::default().with_name(topic.name.clone());
        topics.push(answer.with_partitions(partitions.collect()));
    }

    if !admitted.offsets.is_empty() {
        let verdicts = commit(&call, &request, admitted.offsets).await;
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        fill_in(partitions.map(|partition| &mut partition.error_code), &verdicts);
    }
    call.respond(&OffsetCommitResponse::default().with_topics(topics))
}

async fn commit(
    call: &Call,
    request: &OffsetCommitRequest,
    offsets: Vec<(OffsetKey, Committed)>,
) -> Verdicts {
    let of_group = |error| match error {
        GroupError::NotFound if call.version < FIRST_VERSION_WITH_GROUP_NOT_FOUND => {
            ResponseError::IllegalGeneration.code()
        }
        error => error_code(&error),
    };
    let claim = Claim {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id_or_member_epoch,
    };
    let shard = call.node.groups().of(&request.group_id).await.map_err(of_group)?;
    let asked = shard.ask(&call.node, |groups, ticket, now| {
        groups.commit(&request.group_id, Commit { claim, offsets, transaction: None }, ticket, now)
    });
    let (verdicts, awaited) = asked.map_err(of_group)?;
    awaited.written().await.map(|()| verdicts).map_err(of_group)
}
