//! DescribeLogDirs: the size of each replica in a node's one folder, and the room that is left.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};

use super::Call;
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::node::Node;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: DescribeLogDirsRequest,
) -> Result<Response, Hangup> {
    if let Err(denied) = call.caller.needs(Operation::Describe, On::Cluster) {
        return call.respond(&DescribeLogDirsResponse::default().with_error_code(denied.code()));
    }
    let node = call.node.clone();
    let result = call.node.on_disk(move || describe(&node, &request)).await;
    call.respond(&DescribeLogDirsResponse::default().with_results(vec![result]))
}

/// It blocks.
fn describe(node: &Node, request: &DescribeLogDirsRequest) -> DescribeLogDirsResult {
    let dir = node.log_dir();
    let result = DescribeLogDirsResult::default().with_log_dir(dir.display().to_string().into());
    let Ok(disk) = rustix::fs::statvfs(&dir) else {
        return result.with_error_code(ResponseError::KafkaStorageError.code());
    };
    let bytes =
        |blocks: u64| i64::try_from(blocks.saturating_mul(disk.f_frsize)).unwrap_or(i64::MAX);

    let named = request.topics.iter().flatten();
    let wanted: BTreeSet<(&str, i32)> = named
        .flat_map(|one| one.partitions.iter().map(|index| (one.topic.as_str(), *index)))
        .collect();
    let view = node.view();
    let topics = view.topics().filter_map(|topic| {
        let name = &*topic.topic.name;
        let indexes = topic.topic.assignments().map(|(id, _)| id.index);
        let partitions: Vec<_> = indexes
            .filter(|index| request.topics.is_none() || wanted.contains(&(name, index.0)))
            .filter_map(|index| {
                let size = topic.replica(index).ok()?.partition.status().ok()?.size_bytes;
                let partition = DescribeLogDirsPartition::default().with_partition_index(index.0);
                Some(partition.with_partition_size(size as i64))
            })
            .collect();
        let answer = DescribeLogDirsTopic::default().with_name(TopicName(name.to_owned().into()));
        (!partitions.is_empty()).then(|| answer.with_partitions(partitions))
    });
    result
        .with_topics(topics.collect())
        .with_total_bytes(bytes(disk.f_blocks))
        .with_usable_bytes(bytes(disk.f_bavail))
}
