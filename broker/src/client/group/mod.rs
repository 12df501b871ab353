//! Consumer groups: finding a group's coordinator, and what is asked of it from outside the group.

mod assignor;
mod member;
mod protocol;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::anyhow;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    DeleteGroupsRequest, DescribeGroupsRequest, FindCoordinatorRequest, GroupId, ListGroupsRequest,
    OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest,
};
use kafka_protocol::protocol::{Request, StrBytes};
pub use member::Member;
use weirlog_records::{NodeId, Offset, PartitionIndex};

use super::brokers::address;
use super::offsets::by_topic;
use super::retry::{Fault, retrying, retrying_held};
use super::{Brokers, Place, refusal};

/// Well within a session, so that a member finds a silent coordinator's successor in time.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The state of a group that does not exist.
const DEAD: &str = "Dead";

/// What a coordinator said, when asking again would not change it.
pub type Verdict<T = ()> = Result<T, ResponseError>;

/// One group, and the way to its coordinator.
pub struct Group {
    pub brokers: Brokers,
    id: GroupId,
    coordinator: Option<(NodeId, String)>,
}

/// A group as its coordinator describes it.
pub struct Description {
    pub coordinator: Option<NodeId>,
    pub state: String,
    /// `consumer` for consumers, and empty if it has only ever stored offsets.
    pub protocol_type: String,
    pub assignor: String,
    pub members: Vec<MemberDescription>,
}

pub struct MemberDescription {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub assignment: BTreeSet<Place>,
}

pub struct Committed {
    pub offset: Offset,
    pub metadata: String,
}

/// The first of these that is an error, or 0.
fn first_error(codes: impl IntoIterator<Item = i16>) -> i16 {
    codes.into_iter().find(|code| *code != 0).unwrap_or(0)
}

/// For a verdict that the caller has no answer to.
pub fn unexpected(error: ResponseError) -> anyhow::Error {
    refusal(error, None)
}

impl Brokers {
    /// The groups that the live nodes coordinate.
    pub async fn groups(&mut self) -> anyhow::Result<BTreeSet<String>> {
        retrying(self.patience, async || {
            self.metadata(&[], false).await?;
            let mut groups = BTreeSet::new();
            for address in self.nodes.clone().into_values() {
                let response = self.call(address, &ListGroupsRequest::default()).await?;
                Fault::check(response.error_code, None)?;
                groups.extend(response.groups.iter().map(|group| group.group_id.to_string()));
            }
            Ok(groups)
        })
        .await
    }
}

impl Group {
    pub fn new(brokers: Brokers, id: &str) -> Group {
        Group { brokers, id: GroupId(id.to_owned().into()), coordinator: None }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The group as it stands, if it exists.
    pub async fn describe(&mut self) -> anyhow::Result<Option<Description>> {
        let request = DescribeGroupsRequest::default().with_groups(vec![self.id.clone()]);
        let verdict = self.call(&request, |it| first_error(it.groups.iter().map(|g| g.error_code)));
        let group = match verdict.await? {
            Err(ResponseError::GroupIdNotFound) => None,
            verdict => verdict.map_err(unexpected)?.groups.pop(),
        };
        let Some(group) = group.filter(|group| group.group_state.as_str() != DEAD) else {
            return Ok(None);
        };
        let is_consumers = group.protocol_type.as_str() == protocol::TYPE;
        let members = group.members.iter().map(|member| MemberDescription {
            id: member.member_id.to_string(),
            instance_id: member.group_instance_id.as_ref().map(StrBytes::to_string),
            client_id: member.client_id.to_string(),
            host: member.client_host.trim_start_matches('/').to_owned(),
            assignment: protocol::read_assignment(&member.member_assignment)
                .filter(|_| is_consumers)
                .unwrap_or_default(),
        });
        Ok(Some(Description {
            coordinator: self.coordinator.as_ref().map(|(node, _)| *node),
            state: group.group_state.to_string(),
            protocol_type: group.protocol_type.to_string(),
            assignor: group.protocol_data.to_string(),
            members: members.collect(),
        }))
    }

    /// Every offset that it has committed.
    pub async fn committed(&mut self) -> anyhow::Result<BTreeMap<Place, Committed>> {
        let all =
            OffsetFetchRequestGroup::default().with_group_id(self.id.clone()).with_topics(None);
        let request = OffsetFetchRequest::default().with_groups(vec![all]);
        let verdict = self.call(&request, |it| {
            let topics = it.groups.iter().flat_map(|group| &group.topics);
            let codes = topics.flat_map(|topic| &topic.partitions).map(|p| p.error_code);
            first_error(it.groups.iter().map(|group| group.error_code).chain(codes))
        });
        let groups = verdict.await?.map_err(unexpected)?.groups;
        let mut committed = BTreeMap::new();
        for topic in groups.iter().flat_map(|group| &group.topics) {
            for found in topic.partitions.iter().filter(|found| found.committed_offset >= 0) {
                let place = (topic.name.to_string(), PartitionIndex(found.partition_index));
                let metadata = found.metadata.as_deref().unwrap_or_default().to_owned();
                committed
                    .insert(place, Committed { offset: Offset(found.committed_offset), metadata });
            }
        }
        Ok(committed)
    }

    /// Commits offsets from outside the group, which is refused while it has members.
    pub async fn commit(&mut self, offsets: &BTreeMap<Place, Offset>) -> anyhow::Result<Verdict> {
        self.commit_as(StrBytes::default(), -1, offsets).await
    }

    pub async fn delete(&mut self) -> anyhow::Result<Verdict> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![self.id.clone()]);
        let verdict =
            self.call(&request, |it| first_error(it.results.iter().map(|g| g.error_code)));
        Ok(verdict.await?.map(drop))
    }

    pub async fn delete_offsets(&mut self, places: &[Place]) -> anyhow::Result<Verdict> {
        let asked = OffsetDeleteRequestPartition::default();
        let places = places.iter().map(|at| (at, asked.clone().with_partition_index(at.1.0)));
        let topics = by_topic(places).map(|(topic, partitions)| {
            OffsetDeleteRequestTopic::default().with_name(topic).with_partitions(partitions)
        });
        let request = OffsetDeleteRequest::default()
            .with_group_id(self.id.clone())
            .with_topics(topics.collect());
        let verdict = self.call(&request, |it| {
            let codes = it.topics.iter().flat_map(|topic| &topic.partitions).map(|p| p.error_code);
            first_error([it.error_code].into_iter().chain(codes))
        });
        Ok(verdict.await?.map(drop))
    }

    async fn commit_as(
        &mut self,
        member: StrBytes,
        generation: i32,
        offsets: &BTreeMap<Place, Offset>,
    ) -> anyhow::Result<Verdict> {
        let partitions = offsets.iter().map(|(place, offset)| {
            let partition = OffsetCommitRequestPartition::default().with_partition_index(place.1.0);
            (place, partition.with_committed_offset(offset.0))
        });
        let topics = by_topic(partitions).map(|(topic, partitions)| {
            OffsetCommitRequestTopic::default().with_name(topic).with_partitions(partitions)
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(self.id.clone())
            .with_member_id(member)
            .with_generation_id_or_member_epoch(generation)
            .with_topics(topics.collect());
        let verdict = self.call(&request, |it| {
            first_error(it.topics.iter().flat_map(|topic| &topic.partitions).map(|p| p.error_code))
        });
        Ok(verdict.await?.map(drop))
    }

    /// Asks the coordinator, following it from node to node. `code` finds a response's error.
    async fn call<R: Request>(
        &mut self,
        request: &R,
        code: impl Fn(&R::Response) -> i16,
    ) -> anyhow::Result<Verdict<R::Response>> {
        self.call_held(Duration::ZERO, request, code).await
    }

    /// The same for a request that the coordinator may hold for `hold`.
    async fn call_held<R: Request>(
        &mut self,
        hold: Duration,
        request: &R,
        code: impl Fn(&R::Response) -> i16,
    ) -> anyhow::Result<Verdict<R::Response>> {
        use ResponseError::{
            CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator, RequestTimedOut,
        };
        retrying_held(self.brokers.patience, hold, async || {
            let (node, address) = match self.coordinator.take() {
                Some(known) => known,
                None => self.find_coordinator().await?,
            };
            let asking = self.brokers.call_within(hold + REQUEST_TIMEOUT, address.clone(), request);
            let response = asking.await?;
            match ResponseError::try_from_code(code(&response)) {
                Some(
                    error @ (NotCoordinator
                    | CoordinatorNotAvailable
                    | CoordinatorLoadInProgress
                    | RequestTimedOut),
                ) => Err(Fault::Retriable(unexpected(error))),
                error => {
                    self.coordinator = Some((node, address));
                    Ok(error.map_or(Ok(response), Err))
                }
            }
        })
        .await
    }

    async fn find_coordinator(&mut self) -> Result<(NodeId, String), Fault> {
        // The other nodes must be known before the one that was asked first fails.
        self.brokers.metadata(&[], false).await?;
        let request =
            FindCoordinatorRequest::default().with_coordinator_keys(vec![self.id.0.clone()]);
        let found = self.brokers.call_any(&request).await?.coordinators.pop();
        self.brokers.turn_to_next();
        let found = found.ok_or_else(|| Fault::Retriable(anyhow!("no coordinator was named")))?;
        Fault::check(found.error_code, found.error_message.as_ref())?;
        Ok((NodeId(found.node_id.0), address(&found.host, found.port)))
    }
}
