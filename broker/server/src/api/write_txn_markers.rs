//! WriteTxnMarkers: an operator aborts a transaction that its coordinator has lost, as it can after an
//! unclean election. Coordinators send their own markers over the cluster port.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use tokio::time::Instant;
use weirlog_cluster::coordination::Decision;
use weirlog_records::{LeaderEpoch, Marker, PartitionIndex};

use super::transactions::incarnation;
use super::{ApiError, Call, find_topic};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::node::Absent;
use crate::partition::PartitionError;
use crate::peers::Conclude;
use crate::response::Response;

const COMMIT_WAIT: Duration = Duration::from_secs(10);

pub(super) async fn handle(
    call: Call,
    request: WriteTxnMarkersRequest,
) -> Result<Response, Hangup> {
    let (deadline, mut markers) = (Instant::now() + COMMIT_WAIT, Vec::new());
    for asked in &request.markers {
        let mut topics = Vec::new();
        for topic in &asked.topics {
            let mut partitions = Vec::new();
            for index in &topic.partition_indexes {
                let outcome =
                    abort(&call, asked, (&topic.name, PartitionIndex(*index)), deadline).await;
                let result =
                    WritableTxnMarkerPartitionResult::default().with_partition_index(*index);
                partitions
                    .push(result.with_error_code(outcome.err().map_or(0, |error| error.code())));
            }
            let result = WritableTxnMarkerTopicResult::default().with_name(topic.name.clone());
            topics.push(result.with_partitions(partitions));
        }
        markers.push(
            WritableTxnMarkerResult::default()
                .with_producer_id(asked.producer_id)
                .with_topics(topics),
        );
    }
    call.respond(&WriteTxnMarkersResponse::default().with_markers(markers))
}

async fn abort(
    call: &Call,
    asked: &WritableTxnMarker,
    (topic, index): (&str, PartitionIndex),
    deadline: Instant,
) -> Result<(), ApiError> {
    if !call.caller.may(Operation::ClusterAction, On::Cluster) {
        call.caller.needs(Operation::Alter, On::Cluster)?;
    }
    if asked.transaction_result {
        return Err(ApiError::invalid_request("only its coordinator commits a transaction"));
    }
    if asked.producer_id.0 < 0 || asked.producer_epoch < 0 {
        return Err(ApiError::new(
            ResponseError::InvalidProducerEpoch,
            "the marker names no producer",
        ));
    }
    let replica = match find_topic(&call.node.view(), topic, None)?.replica(index) {
        // Kafka's answer, though its other APIs send such a client to the leader.
        Err(Absent::Elsewhere) => Err(Absent::Unknown),
        found => found,
    }?;
    let marker = Marker {
        producer: incarnation(asked.producer_id, asked.producer_epoch),
        commits: false,
        coordinator_epoch: LeaderEpoch(asked.coordinator_epoch),
    };
    let addressed = replica.partition.leader_epoch().ok_or(PartitionError::NotLeader)?;
    let conclude = Conclude { decision: Decision { marker, serial: None }, addressed };
    let what =
        format!("abort the transaction of producer {} in {topic}-{index}", asked.producer_id.0);
    let change = call.caller.change(what);
    Ok(change.settle(call.node.write_marker(&replica, conclude, deadline).await)?)
}
