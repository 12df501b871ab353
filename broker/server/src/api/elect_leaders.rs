//! ElectLeaders: a preferred or an unclean election, for some partitions or for all that need one.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};
use kafka_protocol::protocol::StrBytes;
use weirlog_cluster::{Assignment, Command, Election, Metadata};

use super::{ApiError, Call, each_partition};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_ERROR: i16 = 1;

pub(super) async fn handle(call: Call, request: ElectLeadersRequest) -> Result<Response, Hangup> {
    let mut response = ElectLeadersResponse::default();
    response.replica_election_results = match elect(&call, &request).await {
        Ok(results) => results,
        Err(error) => {
            if call.version >= FIRST_VERSION_WITH_ERROR {
                response.error_code = error.code();
            }
            let named = request.topic_partitions.unwrap_or_default();
            results(&named, std::iter::repeat(Err(error)))
        }
    };
    call.respond(&response)
}

async fn elect(
    call: &Call,
    request: &ElectLeadersRequest,
) -> Result<Vec<ReplicaElectionResult>, ApiError> {
    call.caller.needs(Operation::Alter, On::Cluster)?;
    let election = match request.election_type {
        0 => Election::Preferred,
        1 => Election::Unclean,
        other => {
            let message = format!("election type {other} is neither 0 (preferred) nor 1 (unclean)");
            return Err(ApiError::new(ResponseError::InvalidRequest, message));
        }
    };
    let metadata = call.node.current_metadata().await?;
    let topics = request.topic_partitions.clone().unwrap_or_else(|| in_need(&metadata, election));
    let mut wanted = Vec::new();
    for topic in &topics {
        let find = |index: &i32| Ok(each_partition::find(&metadata, &topic.topic, *index)?.0);
        wanted.extend(topic.partitions.iter().map(find));
    }
    let command = |partitions| Command::Elect { election, partitions };
    Ok(results(&topics, each_partition::propose(call, wanted, command).await?.into_iter()))
}

/// Every topic, with those of its partitions that lack the leader which the election would give them.
fn in_need(metadata: &Metadata, election: Election) -> Vec<TopicPartitions> {
    let needs = |assignment: &Assignment| match election {
        Election::Preferred => assignment.leader.as_ref() != assignment.replicas.first(),
        Election::Unclean => assignment.leader.is_none(),
    };
    let topics = metadata.topics().map(|topic| {
        let needy = topic.assignments().filter(|(_, assignment)| needs(assignment));
        TopicPartitions::default()
            .with_topic(StrBytes::from_string(topic.name.to_string()).into())
            .with_partitions(needy.map(|(id, _)| id.index.0).collect())
    });
    topics.collect()
}

fn results(
    topics: &[TopicPartitions],
    mut verdicts: impl Iterator<Item = Result<(), ApiError>>,
) -> Vec<ReplicaElectionResult> {
    let results = topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut verdicts).map(|(index, verdict)| {
            let error = verdict.err();
            PartitionResult::default()
                .with_partition_id(*index)
                .with_error_code(error.as_ref().map_or(0, ApiError::code))
                .with_error_message(error.and_then(ApiError::text))
        });
        ReplicaElectionResult::default()
            .with_topic(topic.topic.clone())
            .with_partition_result(partitions.collect())
    });
    results.collect()
}
