//! AlterReplicaLogDirs. A node has one folder, so a replica can only be asked to be where it is.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};
use weirlog_records::PartitionIndex;

use super::{ApiError, Call};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::node::Absent;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: AlterReplicaLogDirsRequest,
) -> Result<Response, Hangup> {
    let (view, here) = (call.node.view(), call.node.log_dir().display().to_string());
    let admitted = call.caller.needs(Operation::Alter, On::Cluster);
    let code = |path: &str, topic: &str, index: i32| {
        let topic = view.topic(topic).ok_or(Absent::Unknown);
        match topic.and_then(|topic| topic.replica(PartitionIndex(index))) {
            _ if let Err(denied) = &admitted => denied.code(),
            _ if path != here => ResponseError::LogDirNotFound.code(),
            Ok(_) => 0,
            // Kafka's tool asks again until a move has brought the replica here.
            Err(Absent::Elsewhere | Absent::Opening) => ResponseError::ReplicaNotAvailable.code(),
            Err(absent) => ApiError::from(absent).code(),
        }
    };
    let mut results = Vec::new();
    for dir in &request.dirs {
        results.extend(dir.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|&index| {
                AlterReplicaLogDirPartitionResult::default()
                    .with_partition_index(index)
                    .with_error_code(code(&dir.path, &topic.name, index))
            });
            AlterReplicaLogDirTopicResult::default()
                .with_topic_name(topic.name.clone())
                .with_partitions(partitions.collect())
        }));
    }
    call.respond(&AlterReplicaLogDirsResponse::default().with_results(results))
}
