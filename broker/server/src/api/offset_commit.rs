//! OffsetCommit: stores a group's offsets, and answers once every in-sync replica has them.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use weirlog_cluster::groups::{Claim, Commit, Committed, GroupError, OffsetKey};
use weirlog_records::{LeaderEpoch, Offset, Timestamp};

use super::Call;
use super::groups::code;
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_GROUP_NOT_FOUND: i16 = 9;
/// In place of a time of retention, it leaves that to the broker.
const DEFAULT_RETENTION: i64 = -1;

pub(super) async fn handle(call: Call, request: OffsetCommitRequest) -> Result<Response, Hangup> {
    let (view, at) = (call.node.view(), call.node.now().wall);
    let expires_at = (request.retention_time_ms != DEFAULT_RETENTION)
        .then(|| Timestamp(at.0.saturating_add(request.retention_time_ms).max(0)));
    let (mut offsets, mut topics) = (Vec::new(), Vec::new());
    let admitted = call.caller.needs(Operation::Read, On::Group(&request.group_id));
    for topic in &request.topics {
        let allowed = admitted
            .clone()
            .and_then(|()| call.caller.needs(Operation::Read, On::Topic(&topic.name)));
        let partitions = topic.partitions.iter().map(|partition| {
            let answer = OffsetCommitResponsePartition::default()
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
                expires_at,
            };
            offsets.push((key, committed));
            answer
        });
        let answer = OffsetCommitResponseTopic::default().with_name(topic.name.clone());
        topics.push(answer.with_partitions(partitions.collect()));
    }
    topics.retain(|topic| !topic.partitions.is_empty());

    if !offsets.is_empty() {
        let verdicts = commit(&call, &request, offsets).await.map_err(|error| match error {
            GroupError::NotFound if call.version < FIRST_VERSION_WITH_GROUP_NOT_FOUND => {
                GroupError::IllegalGeneration
            }
            error => error,
        });
        let known =
            topics.iter_mut().flat_map(|it| &mut it.partitions).filter(|it| it.error_code == 0);
        for (index, partition) in known.enumerate() {
            partition.error_code =
                verdicts.as_ref().map_or(code(&verdicts), |all| code(&all[index]));
        }
    }
    call.respond(&OffsetCommitResponse::default().with_topics(topics))
}

async fn commit(
    call: &Call,
    request: &OffsetCommitRequest,
    offsets: Vec<(OffsetKey, Committed)>,
) -> Result<Vec<Result<(), GroupError>>, GroupError> {
    let claim = Claim {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id_or_member_epoch,
    };
    let shard = call.node.groups().of(&request.group_id).await?;
    let (verdicts, awaited) = shard.ask(&call.node, |groups, ticket, now| {
        groups.commit(&request.group_id, Commit { claim, offsets, transaction: None }, ticket, now)
    })?;
    awaited.written().await.map(|()| verdicts)
}
