//! The rules for creating, changing and deleting topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use weirlog_records::{NodeId, PipelineVersion, TopicId};

use super::{
    Assignment, Authorship, Change, Layout, Metadata, Refusal, Topic, TopicRequest, internal,
};
use crate::settings::{self, Settings};

/// The most partitions that a cluster holds, over all its topics.
pub const MAX_PARTITIONS: usize = 20_000;
/// The longest name that a topic may have.
pub const MAX_TOPIC_NAME_BYTES: usize = 249;
const DEFAULT_REPLICATION_FACTOR: usize = 3;

/// Checks a name against Kafka's rules, which also make it safe as part of a file name.
pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let rule = if name.is_empty() || name == "." || name == ".." {
        "it may not be empty, \".\" or \"..\"".to_owned()
    } else if name.len() > MAX_TOPIC_NAME_BYTES {
        format!("it has {} bytes, and the limit is {MAX_TOPIC_NAME_BYTES}", name.len())
    } else if !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"._-".contains(&c)) {
        "it may hold only ASCII letters, digits, '.', '_' and '-'".to_owned()
    } else {
        return Ok(());
    };
    Err(Refusal::InvalidName { name: name.chars().take(MAX_TOPIC_NAME_BYTES).collect(), rule })
}

fn collide(one: &str, other: &str) -> bool {
    let fold = |c: u8| if c == b'.' { b'_' } else { c };
    one.bytes().map(fold).eq(other.bytes().map(fold))
}

pub(super) fn check_settings(topic: &str, settings: &Settings) -> Result<(), Refusal> {
    settings::check_topic_settings(settings)
        .map_err(|error| Refusal::InvalidSetting { topic: topic.to_owned(), error })?;
    internal::check_policy(topic, settings)
}

impl Metadata {
    pub(super) fn create_topic(
        &mut self,
        name: &str,
        layout: &Layout,
        settings: Settings,
    ) -> Result<TopicId, Refusal> {
        check_topic_name(name)?;
        if self.names.contains_key(name) {
            return Err(Refusal::TopicExists { name: name.to_owned() });
        }
        // An internal topic's name is kept free until it is needed.
        let taken = || self.names.keys().map(|name| &**name).chain(internal::INTERNAL_TOPICS);
        if let Some(existing) =
            taken().find(|existing| *existing != name && collide(existing, name))
        {
            return Err(Refusal::NameCollision {
                name: name.to_owned(),
                existing: existing.to_string(),
            });
        }
        check_settings(name, &settings)?;
        let partitions = match layout {
            Layout::Spread { partitions, replication_factor } => {
                let factor = self.replication_factor(name, *replication_factor)?;
                self.spread(self.check_partition_count(name, i64::from(*partitions), 0)?, factor)
            }
            Layout::Manual(replicas) => self.place_by_hand(name, replicas)?,
        };

        let (id, name) = (self.topic_id(self.topics_created), Arc::<str>::from(name));
        self.topics_created += 1;
        self.names.insert(name.clone(), id);
        let replication_factor = partitions[0].replicas.len();
        let topic = Topic {
            id,
            name,
            partitions,
            replication_factor,
            settings,
            pipeline_version: PipelineVersion(0),
            pipeline: None,
            history: Vec::new(),
        };
        self.replace_topic(topic);
        Ok(id)
    }

    pub(super) fn add_partitions(
        &mut self,
        name: &str,
        count: i32,
        replicas: Option<&[Vec<NodeId>]>,
    ) -> Result<(), Refusal> {
        let mut topic = Topic::clone(self.topic(name).ok_or(Refusal::UnknownTopic)?);
        let current = topic.partitions.len();
        if i64::from(count) <= current as i64 {
            return Err(Refusal::NoMorePartitions {
                topic: name.to_owned(),
                asked: count,
                current,
            });
        }
        let added = self.check_partition_count(name, count.into(), current)? - current;
        topic.partitions.extend(self.place_more(&topic, added, replicas)?);
        self.replace_topic(topic);
        Ok(())
    }

    /// Places `added` more partitions of a topic, by hand or else evenly.
    fn place_more(
        &self,
        topic: &Topic,
        added: usize,
        by_hand: Option<&[Vec<NodeId>]>,
    ) -> Result<Vec<Assignment>, Refusal> {
        internal::guard(
            &topic.name,
            "cannot gain partitions: coordinators would look in the wrong one",
        )?;
        let factor = topic.replication_factor;
        let Some(replicas) = by_hand else {
            return Ok(
                self.spread(added, self.replication_factor(&topic.name, Some(factor as i16))?)
            );
        };
        let is_sound = |nodes: &Vec<NodeId>| {
            nodes.len() == factor
                && self.are_distinct_nodes(nodes)
                && nodes.iter().any(|node| self.brokers[node].is_active())
        };
        if replicas.len() != added || !replicas.iter().all(is_sound) {
            return Err(Refusal::InvalidNewReplicas {
                topic: topic.name.to_string(),
                added,
                replicas: factor,
            });
        }
        Ok(replicas.iter().cloned().map(Assignment::new).collect())
    }

    pub(super) fn delete_topic(&mut self, id: TopicId) -> Result<(), Refusal> {
        let name = self.topics.get(&id).ok_or(Refusal::UnknownTopic)?.name.clone();
        internal::guard(&name, "cannot be deleted; groups can be, and transactional ids expire")?;
        let names_it = |topic: &&Arc<Topic>| {
            topic.pipeline.as_ref().is_some_and(|p| p.dead_letter_topics.contains(&id))
        };
        if let Some(source) = self.topics().find(names_it) {
            return Err(Refusal::DeadLetterTopicInUse {
                topic: name.to_string(),
                of: source.name.to_string(),
            });
        }
        self.topics.remove(&id);
        self.names.remove(&name);
        Ok(())
    }

    /// May fail halfway, so the caller works on a copy.
    pub(super) fn match_topics(
        &mut self,
        requests: Vec<TopicRequest>,
        authorship: &Authorship,
    ) -> Result<Vec<Change>, Refusal> {
        // Shapes come first, so that a dead-letter topic which is described gets its description.
        let mut changes = requests
            .iter()
            .map(|request| self.match_shape(request))
            .collect::<Result<Vec<_>, _>>()?;
        for (index, TopicRequest { name, pipeline, .. }) in requests.into_iter().enumerate() {
            changes[index].pipeline_version =
                self.match_pipeline(&name, pipeline, authorship, &mut changes)?;
        }
        Ok(changes)
    }

    fn match_shape(&mut self, request: &TopicRequest) -> Result<Change, Refusal> {
        let name = &request.name;
        if request.based_on.as_ref().is_some_and(|basis| *basis != self.basis(name)) {
            return Err(Refusal::TopicChanged { topic: name.clone() });
        }
        let Some(mut topic) = self.topic(name).map(|topic| Topic::clone(topic)) else {
            let partitions = request.partitions.unwrap_or(1);
            return self.create_reporting(
                name,
                partitions,
                request.replication_factor,
                request.settings.clone(),
            );
        };

        check_settings(name, &request.settings)?;
        let (current, factor) = (topic.partitions.len(), topic.replication_factor);
        if let Some(asked) =
            request.replication_factor.filter(|asked| usize::try_from(*asked) != Ok(factor))
        {
            return Err(Refusal::ReplicationFactorChanged {
                topic: name.clone(),
                asked,
                current: factor,
            });
        }
        if let Some(asked) = request.partitions {
            let count = self.check_partition_count(name, i64::from(asked), current)?;
            let added = count.checked_sub(current);
            let added = added.ok_or_else(|| Refusal::FewerPartitions {
                topic: name.clone(),
                asked,
                current,
            })?;
            if added > 0 {
                topic.partitions.extend(self.place_more(&topic, added, None)?);
            }
        }
        let stated: BTreeSet<&String> =
            topic.settings.keys().chain(request.settings.keys()).collect();
        let differs = |key: &&String| topic.settings.get(*key) != request.settings.get(*key);
        let change = Change {
            topic: name.clone(),
            partitions_added: (topic.partitions.len() - current) as u32,
            settings_changed: stated.into_iter().filter(differs).cloned().collect(),
            ..Change::default()
        };
        topic.settings = request.settings.clone();
        self.replace_topic(topic);
        Ok(change)
    }

    pub(super) fn create_reporting(
        &mut self,
        name: &str,
        partitions: i32,
        replication_factor: Option<i16>,
        settings: Settings,
    ) -> Result<Change, Refusal> {
        let settings_changed = settings.keys().cloned().collect();
        self.create_topic(name, &Layout::Spread { partitions, replication_factor }, settings)?;
        let partitions_added = partitions as u32;
        Ok(Change {
            topic: name.to_owned(),
            created: true,
            partitions_added,
            settings_changed,
            pipeline_version: None,
        })
    }

    fn check_partition_count(
        &self,
        topic: &str,
        asked: i64,
        current: usize,
    ) -> Result<usize, Refusal> {
        let limit = MAX_PARTITIONS - self.assignments().count() + current;
        usize::try_from(asked).ok().filter(|count| (1..=limit).contains(count)).ok_or_else(|| {
            Refusal::InvalidPartitions {
                topic: topic.to_owned(),
                asked,
                limit,
                cluster_limit: MAX_PARTITIONS,
            }
        })
    }

    fn replication_factor(&self, topic: &str, asked: Option<i16>) -> Result<usize, Refusal> {
        let nodes = self.hosts().count();
        let asked = asked.unwrap_or(nodes.min(DEFAULT_REPLICATION_FACTOR) as i16);
        usize::try_from(asked).ok().filter(|factor| (1..=nodes).contains(factor)).ok_or_else(|| {
            Refusal::InvalidReplicationFactor { topic: topic.to_owned(), asked, nodes }
        })
    }

    fn place_by_hand(
        &self,
        topic: &str,
        replicas: &[Vec<NodeId>],
    ) -> Result<Vec<Assignment>, Refusal> {
        self.check_partition_count(topic, replicas.len() as i64, 0)?;
        let sound = |nodes: &Vec<NodeId>| {
            self.are_distinct_nodes(nodes) && nodes.len() == replicas[0].len()
        };
        if !replicas.iter().all(sound) {
            return Err(Refusal::InvalidAssignment { topic: topic.to_owned() });
        }
        Ok(replicas.iter().cloned().map(Assignment::new).collect())
    }
}
