//! Gathers the offsets that groups have committed, for retention plugins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weirlog_abi::host::Group;
use weirlog_cluster::groups::OFFSETS_TOPIC;
use weirlog_records::{Offset, PartitionId, TopicId};

use super::Node;
use crate::peers::Commits;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Each group that has committed an offset in one partition, and that offset.
#[derive(Clone, Default)]
pub(crate) struct Positions(BTreeMap<String, Offset>);

impl Positions {
    pub fn as_shown(&self) -> Vec<Group<'_>> {
        self.0.iter().map(|(name, offset)| Group { name, committed_offset: offset.0 }).collect()
    }
}

/// The positions in some partitions, or why they are unknown.
pub(crate) struct Census(Result<BTreeMap<PartitionId, Positions>, String>);

impl Census {
    pub fn of(&self, id: PartitionId) -> Result<Positions, String> {
        Ok(self.0.as_ref()?.get(&id).cloned().unwrap_or_default())
    }
}

impl Node {
    /// The same as [`Node::census`], for all of a topic.
    pub async fn census_of(self: &Arc<Self>, topic: TopicId) -> Census {
        let metadata = self.quorum.metadata();
        let partitions =
            metadata.topic_by_id(topic).into_iter().flat_map(|topic| topic.assignments());
        self.census(partitions.map(|(id, _)| id).collect()).await
    }

    /// It is all or nothing: a plugin that went by the slowest of some groups would delete too much.
    pub async fn census(self: &Arc<Self>, partitions: BTreeSet<PartitionId>) -> Census {
        let mut missing: BTreeSet<_> = self.view().partitions_of(OFFSETS_TOPIC).collect();
        let mut found = BTreeMap::<_, Positions>::new();
        if missing.is_empty() || partitions.is_empty() {
            return Census(Ok(found));
        }
        for (_, answer) in self.ask_all(Commits(partitions), TIMEOUT).await {
            let (shards, commits) = answer.unwrap_or_default();
            shards.iter().for_each(|shard| _ = missing.remove(shard));
            for (id, group, offset) in commits {
                // Two nodes answer for a group only while one has yet to learn that it was replaced.
                let known = found.entry(id).or_default().0.entry(group).or_insert(offset);
                *known = offset.min(*known);
            }
        }
        Census(match missing.first() {
            None => Ok(found),
            Some(id) => Err(format!(
                "the groups' offsets in {} cannot be read just now",
                self.view().name_of(*id)
            )),
        })
    }
}
