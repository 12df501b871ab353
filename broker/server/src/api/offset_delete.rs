//! OffsetDelete: removes a group's offsets for topics that it no longer reads.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::Call;
use super::groups::code;
use crate::access::{On, Operation, some_of};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(call: Call, request: OffsetDeleteRequest) -> Result<Response, Hangup> {
    if let Err(denied) = call.caller.needs(Operation::Delete, On::Group(&request.group_id)) {
        return call.respond(&OffsetDeleteResponse::default().with_error_code(denied.code()));
    }
    let (view, mut keys, mut topics) = (call.node.view(), Vec::new(), Vec::new());
    for topic in &request.topics {
        let allowed = call.caller.needs(Operation::Read, On::Topic(&topic.name));
        let partitions = topic.partitions.iter().map(|partition| {
            let answer = OffsetDeleteResponsePartition::default()
                .with_partition_index(partition.partition_index);
            if let Err(denied) = &allowed {
                return answer.with_error_code(denied.code());
            }
            let Some((_, key)) = view.offset_key(&topic.name, partition.partition_index) else {
                return answer.with_error_code(ResponseError::UnknownTopicOrPartition.code());
            };
            keys.push(key);
            answer
        });
        let answer = OffsetDeleteResponseTopic::default().with_name(topic.name.clone());
        topics.push(answer.with_partitions(partitions.collect()));
    }
    topics.retain(|topic| !topic.partitions.is_empty());

    let names = some_of(keys.iter().map(|key| format!("{}-{}", key.topic, key.index)));
    let change = call
        .caller
        .change(format!("delete the offsets of group {:?} in {names}", &**request.group_id));
    let delete = async {
        let shard = call.node.groups().of_named(&request.group_id).await?;
        let (verdicts, awaited) = shard.ask(&call.node, |groups, ticket, now| {
            groups.delete_offsets(&request.group_id, keys, ticket, now)
        })?;
        awaited.written().await.map(|()| verdicts)
    };
    let response = OffsetDeleteResponse::default();
    call.respond(&match change.settle(delete.await) {
        Ok(verdicts) => {
            let known =
                topics.iter_mut().flat_map(|it| &mut it.partitions).filter(|it| it.error_code == 0);
            known
                .zip(verdicts)
                .for_each(|(partition, verdict)| partition.error_code = code(&verdict));
            response.with_topics(topics)
        }
        refused => response.with_error_code(code(&refused)),
    })
}
