//! A group's members, with the tallies that let one join without a pass over all the others.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Claim, ENTRY_BYTES, GroupError, MemberSummary, Profile, Ticket};

pub(super) struct Member {
    profile: Profile,
    assignment: Bytes,
    /// Its JoinGroup, while that waits.
    joining: Option<Ticket>,
    /// Its SyncGroup, while that waits.
    pub syncing: Option<Ticket>,
    /// Whether it has yet to be part of a generation.
    pub is_new: bool,
    /// Whether it has yet to ask for this generation's assignment.
    pub owes_sync: bool,
    /// When its session ends. A member that outwaits it at the coordinator has none until it is answered.
    pub expires_ms: Option<u64>,
}

impl Profile {
    pub(super) fn weight_bytes(&self) -> usize {
        let protocols =
            self.protocols.iter().map(|(name, data)| ENTRY_BYTES + 2 * name.len() + data.len());
        let instance_bytes = self.instance_id.as_ref().map_or(0, String::len);
        2 * (ENTRY_BYTES + instance_bytes) + self.client_id.len() + protocols.sum::<usize>()
    }
}

impl Member {
    pub fn new(profile: Profile, assignment: Bytes) -> Member {
        let (joining, syncing, expires_ms) = (None, None, None);
        Member {
            profile,
            assignment,
            joining,
            syncing,
            is_new: false,
            owes_sync: false,
            expires_ms,
        }
    }

    /// The same member, as it asks to join under this profile.
    pub fn joining(self, profile: Profile, ticket: Ticket) -> Member {
        Member { profile, joining: Some(ticket), ..self }
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn assignment(&self) -> &Bytes {
        &self.assignment
    }

    pub fn join_ticket(&self) -> Option<Ticket> {
        self.joining
    }

    pub fn metadata(&self, protocol: &str) -> Bytes {
        let found = self.profile.protocols.iter().find(|(name, _)| name == protocol);
        found.map(|(_, metadata)| metadata.clone()).unwrap_or_default()
    }

    /// With no `protocol`, it leaves out the metadata.
    pub fn summary(&self, id: &str, protocol: Option<&str>) -> MemberSummary {
        MemberSummary {
            id: id.to_owned(),
            instance_id: self.profile.instance_id.clone(),
            client_id: self.profile.client_id.clone(),
            client_host: self.profile.client_host.clone(),
            metadata: protocol.map(|protocol| self.metadata(protocol)).unwrap_or_default(),
            assignment: self.assignment.clone(),
        }
    }

    fn weight_bytes(&self, id: &str) -> usize {
        id.len() + self.profile.weight_bytes() + self.assignment.len()
    }
}

#[derive(Default)]
pub(super) struct Members {
    by_id: BTreeMap<String, Member>,
    /// The member that holds each instance id.
    instances: BTreeMap<String, String>,
    /// How many members speak each protocol.
    speakers: BTreeMap<String, usize>,
    joining: usize,
    weight_bytes: usize,
}

impl Members {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// How many have a JoinGroup waiting.
    pub fn joining(&self) -> usize {
        self.joining
    }

    pub fn weight_bytes(&self) -> usize {
        self.weight_bytes
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.by_id.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.by_id.get_mut(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.by_id.iter()
    }

    pub fn ids_where(&self, is_wanted: impl Fn(&Member) -> bool) -> Vec<String> {
        self.iter().filter(|(_, member)| is_wanted(member)).map(|(id, _)| id.clone()).collect()
    }

    pub fn holder_of(&self, instance_id: &str) -> Option<&String> {
        self.instances.get(instance_id)
    }

    /// Whether the claim names a member, whatever its generation.
    pub fn check(&self, claim: Claim<'_>) -> Result<(), GroupError> {
        match claim.instance_id.map(|instance_id| self.holder_of(instance_id)) {
            Some(Some(holder)) if holder != claim.member_id => Err(GroupError::FencedInstance),
            Some(None) => Err(GroupError::UnknownMember),
            _ => self.get(claim.member_id).map(drop).ok_or(GroupError::UnknownMember),
        }
    }

    /// Adds a member, which names each of its protocols once.
    pub fn insert(&mut self, id: String, member: Member) {
        self.remove(&id);
        self.instances.extend(member.profile.instance_id.clone().map(|name| (name, id.clone())));
        for (name, _) in &member.profile.protocols {
            *self.speakers.entry(name.clone()).or_default() += 1;
        }
        self.joining += usize::from(member.joining.is_some());
        self.weight_bytes += member.weight_bytes(&id);
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &str) -> Option<Member> {
        let member = self.by_id.remove(id)?;
        if let Some(instance_id) = &member.profile.instance_id {
            self.instances.remove(instance_id);
        }
        for (name, _) in &member.profile.protocols {
            match self.speakers.get_mut(name) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.speakers.remove(name)),
            }
        }
        self.joining -= usize::from(member.joining.is_some());
        self.weight_bytes -= member.weight_bytes(id);
        Some(member)
    }

    pub fn take_join_ticket(&mut self, id: &str) -> Option<Ticket> {
        let ticket = self.by_id.get_mut(id)?.joining.take()?;
        self.joining -= 1;
        Some(ticket)
    }

    /// Gives each member its share, and nothing to one that has none.
    pub fn assign(&mut self, mut assignments: BTreeMap<String, Bytes>) {
        for (id, member) in &mut self.by_id {
            self.weight_bytes -= member.assignment.len();
            member.assignment = assignments.remove(id).unwrap_or_default();
            self.weight_bytes += member.assignment.len();
        }
    }

    pub fn all_speak(&self, protocol: &str) -> bool {
        self.speakers.get(protocol).copied().unwrap_or(0) == self.len()
    }

    /// Each member votes for its favourite among the protocols that all speak. The leader's
    /// preference breaks a tie.
    pub fn vote(&self, leader: &str) -> Option<String> {
        let mut votes = BTreeMap::<&str, usize>::new();
        for member in self.by_id.values() {
            let (name, _) =
                member.profile.protocols.iter().find(|(name, _)| self.all_speak(name))?;
            *votes.entry(name).or_default() += 1;
        }
        let names = self.get(leader)?.profile.protocols.iter().map(|(name, _)| name);
        names.rev().max_by_key(|name| votes.get(name.as_str())).cloned()
    }

    /// The longest that any member may take to join again.
    pub fn rebalance_timeout_ms(&self) -> u64 {
        let timeouts = self.by_id.values().map(|member| member.profile.rebalance_timeout_ms);
        timeouts.fold(0, i32::max) as u64
    }
}
