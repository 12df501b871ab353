//! The Kafka APIs, one to a file. Each answers as Apache Kafka 4 does, error codes included.

mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod alter_user_scram_credentials;
pub(crate) mod api_versions;
mod commits;
mod configs;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod each_partition;
mod elect_leaders;
mod end_txn;
mod errors;
mod fetch;
mod find_coordinator;
mod groups;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod sasl;
mod sync_group;
mod transactions;
mod txn_offset_commit;
mod write_txn_markers;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};
use uuid::Uuid;
use weirlog_records::{LeaderEpoch, TopicId};
use weirlog_wire::{Body, encode_response};

use self::errors::ApiError;
use crate::access::{Caller, Denied, On, Operation};
use crate::admin::{self, Uploading};
use crate::connection::{Hangup, Reply};
use crate::node::{Absent, Node, TopicView, View};
use crate::partition::Reads;
use crate::response::Response;

/// How long an answer waits for a change to be in force on the other nodes.
const SPREAD_WAIT: Duration = Duration::from_secs(5);

/// A request, apart from its body.
pub(crate) struct Call {
    pub node: Arc<Node>,
    pub caller: Arc<Caller>,
    pub correlation_id: i32,
    pub version: i16,
    /// What the client calls itself. It shares the request's frame, and may hold control characters.
    pub client_id: StrBytes,
    pub size_bytes: usize,
}

/// What a connection carries from one request to the next.
#[derive(Default)]
pub(crate) struct Session {
    refusals: produce::SharedRefusals,
    uploading: Uploading,
}

/// Starts on a request. What must happen in the order of arrival is done when this returns.
pub(crate) async fn dispatch(
    call: Call,
    body: Body,
    session: &mut Session,
) -> Result<Reply, Hangup> {
    Ok(match body {
        Body::Produce(request) => produce::handle(call, request, &session.refusals).await?,
        Body::Fetch(request) => Box::pin(fetch::handle(call, request)),
        Body::ListOffsets(request) => Box::pin(list_offsets::handle(call, request)),
        Body::Metadata(request) => Box::pin(metadata::handle(call, request)),
        Body::InitProducerId(request) => Box::pin(init_producer_id::handle(call, request)),
        Body::FindCoordinator(request) => Box::pin(find_coordinator::handle(call, request)),
        Body::CreateTopics(request) => Box::pin(create_topics::handle(call, request)),
        Body::DeleteTopics(request) => Box::pin(delete_topics::handle(call, request)),
        Body::OffsetForLeaderEpoch(request) => {
            Box::pin(offset_for_leader_epoch::handle(call, request))
        }
        Body::ElectLeaders(request) => Box::pin(elect_leaders::handle(call, request)),
        Body::AlterPartitionReassignments(request) => {
            Box::pin(alter_partition_reassignments::handle(call, request))
        }
        Body::ListPartitionReassignments(request) => {
            Box::pin(list_partition_reassignments::handle(call, request))
        }
        Body::DescribeCluster(request) => Box::pin(describe_cluster::handle(call, request)),
        Body::JoinGroup(request) => Box::pin(join_group::handle(call, request)),
        Body::SyncGroup(request) => Box::pin(sync_group::handle(call, request)),
        Body::Heartbeat(request) => Box::pin(heartbeat::handle(call, request)),
        Body::LeaveGroup(request) => Box::pin(leave_group::handle(call, request)),
        Body::OffsetCommit(request) => Box::pin(offset_commit::handle(call, request)),
        Body::OffsetFetch(request) => Box::pin(offset_fetch::handle(call, request)),
        Body::OffsetDelete(request) => Box::pin(offset_delete::handle(call, request)),
        Body::ListGroups(request) => Box::pin(list_groups::handle(call, request)),
        Body::DescribeGroups(request) => Box::pin(describe_groups::handle(call, request)),
        Body::DeleteGroups(request) => Box::pin(delete_groups::handle(call, request)),
        Body::DeleteRecords(request) => Box::pin(delete_records::handle(call, request)),
        Body::CreatePartitions(request) => Box::pin(create_partitions::handle(call, request)),
        Body::DescribeConfigs(request) => Box::pin(describe_configs::handle(call, request)),
        Body::AlterConfigs(request) => Box::pin(alter_configs::handle(call, request)),
        Body::IncrementalAlterConfigs(request) => {
            Box::pin(incremental_alter_configs::handle(call, request))
        }
        Body::DescribeLogDirs(request) => Box::pin(describe_log_dirs::handle(call, request)),
        Body::AlterReplicaLogDirs(request) => {
            Box::pin(alter_replica_log_dirs::handle(call, request))
        }
        Body::ListConfigResources(request) => {
            Box::pin(list_config_resources::handle(call, request))
        }
        Body::DescribeTopicPartitions(request) => {
            Box::pin(describe_topic_partitions::handle(call, request))
        }
        Body::AddOffsetsToTxn(request) => Box::pin(add_offsets_to_txn::handle(call, request)),
        Body::AddPartitionsToTxn(request) => Box::pin(add_partitions_to_txn::handle(call, request)),
        Body::EndTxn(request) => Box::pin(end_txn::handle(call, request)),
        Body::TxnOffsetCommit(request) => Box::pin(txn_offset_commit::handle(call, request)),
        Body::WriteTxnMarkers(request) => Box::pin(write_txn_markers::handle(call, request)),
        Body::DescribeProducers(request) => Box::pin(describe_producers::handle(call, request)),
        Body::DescribeTransactions(request) => {
            Box::pin(describe_transactions::handle(call, request))
        }
        Body::ListTransactions(request) => Box::pin(list_transactions::handle(call, request)),
        Body::AlterClientQuotas(request) => Box::pin(alter_client_quotas::handle(call, request)),
        Body::AlterUserScramCredentials(request) => {
            Box::pin(alter_user_scram_credentials::handle(call, request))
        }
        Body::CreateAcls(request) => Box::pin(create_acls::handle(call, request)),
        Body::DeleteAcls(request) => Box::pin(delete_acls::handle(call, request)),
        Body::DescribeAcls(request) => Box::pin(describe_acls::handle(call, request)),
        Body::DescribeClientQuotas(request) => {
            Box::pin(describe_client_quotas::handle(call, request))
        }
        Body::DescribeUserScramCredentials(request) => {
            Box::pin(describe_user_scram_credentials::handle(call, request))
        }
        Body::SaslHandshake(_) => Box::pin(sasl::handshake(call)),
        Body::SaslAuthenticate(_) => Box::pin(sasl::authenticate(call)),
        Body::ApiVersions(request) => Box::pin(api_versions::handle(call, Some(request))),
        Body::ApiVersionsTooNew => {
            Box::pin(api_versions::handle(Call { version: 0, ..call }, None))
        }
        Body::Private { key, payload } => {
            // Boxed, or every request would have to move a future of this size.
            Box::pin(admin::dispatch(call, key, payload, &mut session.uploading)).await?
        }
    })
}

impl Call {
    fn respond<M: Encodable + HeaderVersion>(&self, message: &M) -> Result<Response, Hangup> {
        Ok(encode_response(self.correlation_id, self.version, message)?.into())
    }

    /// Waits until the other nodes know of what has been changed.
    async fn spread(&self) {
        self.node.catch_up_everywhere(Vec::new(), SPREAD_WAIT).await;
    }

    /// [`find_topic`], for a caller that needs a right to it. One without cannot tell whether a name is taken.
    fn topic<'v>(
        &self,
        operation: Operation,
        view: &'v View,
        name: &str,
        id: Option<Uuid>,
    ) -> Result<&'v Arc<TopicView>, ApiError> {
        if id.is_none() {
            self.caller.needs(operation, On::Topic(name))?;
            return find_topic(view, name, None);
        }
        let found = find_topic(view, name, id)?;
        self.caller.needs(operation, On::Topic(&found.topic.name)).map_err(Denied::unnamed)?;
        Ok(found)
    }
}

/// The topic that a request means: by id in the versions that have one, and by name before.
fn find_topic<'v>(
    view: &'v View,
    name: &str,
    id: Option<Uuid>,
) -> Result<&'v Arc<TopicView>, ApiError> {
    match id {
        None => view.topic(name).ok_or_else(|| Absent::Unknown.into()),
        Some(id) => view
            .topic_by_id(TopicId(id.into_bytes()))
            .ok_or_else(|| ApiError::new(ResponseError::UnknownTopicId, "no topic has this id")),
    }
}

/// The leadership that a client believes in, if it says.
fn claimed_epoch(epoch: i32) -> Option<LeaderEpoch> {
    (epoch >= 0).then_some(LeaderEpoch(epoch))
}

/// What a consumer reads at an isolation level.
fn reads(isolation_level: i8) -> Reads {
    const READ_COMMITTED: i8 = 1;
    if isolation_level == READ_COMMITTED { Reads::Committed } else { Reads::Uncommitted }
}

/// What a request names more than once.
fn repeated<T: Ord>(named: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    let mut seen = BTreeSet::new();
    named.into_iter().filter_map(|one| seen.replace(one)).collect()
}
