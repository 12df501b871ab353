//! A member of a consumer group, on Kafka's classic protocol. It gives up all its partitions at
//! every rebalance.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, bail};
use kafka_protocol::ResponseError::{
    self, IllegalGeneration, InconsistentGroupProtocol, InvalidSessionTimeout, MemberIdRequired,
    RebalanceInProgress, UnknownMemberId,
};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};
use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;
use weirlog_cluster::check_topic_name;
use weirlog_records::PartitionIndex;

use super::{Group, assignor, protocol, unexpected};
use crate::client::consumer::{DISCOVERY_INTERVAL, Positions};
use crate::exit::usage;

/// How long the group waits for this member to join again.
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long this member waits for the others: as long as stock clients ask for. Then it asks again.
const REBALANCE_WAIT: Duration = Duration::from_secs(300);

/// A member that reads one topic.
pub struct Member {
    pub group: Group,
    topic: String,
    session_timeout: Duration,
    /// Empty until the coordinator gives one.
    id: StrBytes,
    /// The generation in which it holds its partitions, if it holds any.
    generation: Option<i32>,
    /// The offsets that the group has for them.
    committed: Positions,
    /// As the leader, the topics that it shared out, and when it last looked at them.
    shared: Option<(Shared, Instant)>,
}

struct Shared {
    topics: BTreeSet<String>,
    partition_counts: BTreeMap<String, i32>,
}

impl Member {
    pub fn new(group: Group, topic: &str, session_timeout: Duration) -> Member {
        let (id, generation, committed, shared) = Default::default();
        Member {
            group,
            topic: topic.to_owned(),
            session_timeout,
            id,
            generation,
            committed,
            shared,
        }
    }

    /// The offsets that the group has for this topic, as of the last join or commit.
    pub fn committed(&self) -> &Positions {
        &self.committed
    }

    /// What the group knows it by. It changes when the group has dropped it.
    pub fn id(&self) -> String {
        self.id.to_string()
    }

    /// Joins the group, or joins again, and gives its partitions.
    pub async fn join(&mut self) -> anyhow::Result<Vec<PartitionIndex>> {
        (self.generation, self.shared) = (None, None);
        let (generation, assignment) = loop {
            let Some(joined) = self.ask_to_join().await? else { continue };
            let request = SyncGroupRequest::default()
                .with_group_id(self.group.id.clone())
                .with_generation_id(joined.generation_id)
                .with_member_id(self.id.clone())
                .with_protocol_type(Some(protocol::TYPE.into()))
                .with_protocol_name(joined.protocol_name.clone())
                .with_assignments(self.share_out(&joined).await?);
            match self.group.call_held(REBALANCE_WAIT, &request, |it| it.error_code).await? {
                Ok(synced) => break (joined.generation_id, synced.assignment),
                Err(error) => self.bear(error)?,
            }
        };
        let places = protocol::read_assignment(&assignment)
            .context("the group's leader sent an assignment that cannot be read")?;
        let committed = self.group.committed().await?.into_iter();
        self.committed = committed
            .filter(|((topic, _), _)| *topic == self.topic)
            .map(|((_, partition), committed)| (partition, committed.offset))
            .collect();
        self.generation = Some(generation);
        let own = places.into_iter().filter(|(topic, _)| *topic == self.topic);
        Ok(own.map(|(_, partition)| partition).collect())
    }

    /// Keeps its place. Says whether it may read on, or must join again.
    pub async fn heartbeat(&mut self) -> anyhow::Result<bool> {
        let Some(generation) = self.generation else { return Ok(false) };
        let request = HeartbeatRequest::default()
            .with_group_id(self.group.id.clone())
            .with_generation_id(generation)
            .with_member_id(self.id.clone());
        match self.group.call(&request, |it| it.error_code).await? {
            Ok(_) => self.is_sharing_current().await,
            Err(error) => self.bear(error).map(|()| false),
        }
    }

    /// Commits those of these positions that the group lacks. Says whether it now has them all.
    pub async fn commit(&mut self, positions: &Positions) -> anyhow::Result<bool> {
        let new: BTreeMap<_, _> = (positions.iter())
            .filter(|(partition, at)| self.committed.get(partition).is_none_or(|old| old < at))
            .map(|(partition, at)| ((self.topic.clone(), *partition), *at))
            .collect();
        let Some(generation) = self.generation.filter(|_| !new.is_empty()) else {
            return Ok(new.is_empty());
        };
        if let Err(error) = self.group.commit_as(self.id.clone(), generation, &new).await? {
            return self.bear(error).context("cannot commit offsets").map(|()| false);
        }
        self.committed.extend(new.into_iter().map(|((_, partition), at)| (partition, at)));
        Ok(true)
    }

    /// Leaves, so that the others need not wait for its session to run out.
    pub async fn leave(&mut self) -> anyhow::Result<()> {
        if self.id.is_empty() {
            return Ok(());
        }
        let member = MemberIdentity::default().with_member_id(std::mem::take(&mut self.id));
        let request = LeaveGroupRequest::default()
            .with_group_id(self.group.id.clone())
            .with_members(vec![member]);
        self.group
            .call(&request, |it| it.error_code)
            .await?
            .map(drop)
            .or_else(|error| self.bear(error))
    }

    async fn ask_to_join(&mut self) -> anyhow::Result<Option<JoinGroupResponse>> {
        let subscription = protocol::write_subscription(&self.topic);
        let protocols = assignor::NAMES.map(|name| {
            JoinGroupRequestProtocol::default()
                .with_name(name.into())
                .with_metadata(subscription.clone())
        });
        let request = JoinGroupRequest::default()
            .with_group_id(self.group.id.clone())
            .with_session_timeout_ms(
                self.session_timeout.as_millis().try_into().unwrap_or(i32::MAX),
            )
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT.as_millis() as i32)
            .with_member_id(self.id.clone())
            .with_protocol_type(protocol::TYPE.into())
            .with_protocols(protocols.into());
        // This one refusal carries something: the id to come back with.
        let code = |it: &JoinGroupResponse| match it.error_code == MemberIdRequired.code() {
            true => 0,
            false => it.error_code,
        };
        match self.group.call_held(REBALANCE_WAIT, &request, code).await? {
            Ok(joined) => {
                self.id = joined.member_id.clone();
                Ok((joined.error_code == 0).then_some(joined))
            }
            Err(error) => self.bear(error).map(|()| None),
        }
    }

    /// As the leader, every member's partitions. Otherwise nothing.
    async fn share_out(
        &mut self,
        joined: &JoinGroupResponse,
    ) -> anyhow::Result<Vec<SyncGroupRequestAssignment>> {
        self.shared = None;
        if joined.leader != self.id {
            return Ok(Vec::new());
        }
        // A static member keeps its place in the order when it comes back under a new id.
        let mut members: Vec<_> = joined.members.iter().collect();
        members.sort_by_key(|it| {
            (it.group_instance_id.is_none(), &it.group_instance_id, &it.member_id)
        });
        let subscriptions: Vec<_> = (members.iter())
            .map(|member| protocol::read_subscription(&member.metadata).unwrap_or_default())
            .collect();
        let topics = subscriptions.iter().flat_map(|subscription| &subscription.topics);
        let topics = topics.filter(|topic| check_topic_name(topic).is_ok()).cloned().collect();
        let partition_counts = partition_counts(&mut self.group, &topics).await?;
        let name = joined.protocol_name.as_deref().unwrap_or_default();
        let shares = assignor::assign(name, &subscriptions, &partition_counts);
        self.shared = Some((Shared { topics, partition_counts }, Instant::now()));
        let assignments = members.iter().zip(shares).map(|(member, share)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id.clone())
                .with_assignment(protocol::write_assignment(&share))
        });
        Ok(assignments.collect())
    }

    /// The group relies on its leader to notice new partitions, in any member's topics.
    async fn is_sharing_current(&mut self) -> anyhow::Result<bool> {
        match &mut self.shared {
            Some((shared, looked)) if looked.elapsed() > DISCOVERY_INTERVAL => {
                *looked = Instant::now();
                Ok(partition_counts(&mut self.group, &shared.topics).await?
                    == shared.partition_counts)
            }
            _ => Ok(true),
        }
    }

    /// Takes in a refusal that joining again will mend, and fails for any other.
    fn bear(&mut self, error: ResponseError) -> anyhow::Result<()> {
        let group = self.group.id();
        match error {
            // Offsets may still be committed, until it joins.
            RebalanceInProgress => {}
            IllegalGeneration => self.generation = None,
            UnknownMemberId => (self.id, self.generation) = Default::default(),
            InconsistentGroupProtocol => bail!(
                "the members of group {group:?} are not consumers that share one of the assignors {}",
                assignor::NAMES.join(", ")
            ),
            InvalidSessionTimeout => {
                return Err(usage(
                    "--session-timeout must lie between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms",
                ));
            }
            error => return Err(unexpected(error).context(format!("in group {group:?}"))),
        }
        Ok(())
    }
}

async fn partition_counts(
    group: &mut Group,
    topics: &BTreeSet<String>,
) -> anyhow::Result<BTreeMap<String, i32>> {
    group.brokers.partition_counts(&Vec::from_iter(topics.iter().map(String::as_str))).await
}
