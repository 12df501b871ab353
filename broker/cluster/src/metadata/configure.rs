//! Changes to the settings of topics, of nodes and of the whole cluster.
//!
//! Elections and leaders read `min.insync.replicas` from the same image, and the change that lowers it
//! also settles every partition. So no leader commits past a replica that still counts as eligible.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_records::{NodeId, PartitionId};

use super::{Metadata, Refusal, Resource, Topic, check_topic_name, topics};
use crate::settings::{self, Defaults, Edit, Scope, SettingError, Settings, Side, TopicConfig};

/// The settings of nodes that the metadata holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct NodeSettings {
    cluster: Settings,
    nodes: BTreeMap<NodeId, Settings>,
    /// What each node was started with, of the settings that all must agree on.
    started_with: BTreeMap<NodeId, Settings>,
    /// The safest of those.
    agreed: Settings,
}

impl NodeSettings {
    /// The defaults that are the same on every node.
    pub fn shared(&self) -> Defaults<'_> {
        Defaults { cluster: &self.cluster, agreed: &self.agreed, ..Defaults::none() }
    }

    fn agree(&mut self, nodes: usize) {
        // More replicas in sync are safer, and so is "false".
        let safety = |value: &str| value.parse().unwrap_or(i64::from(value == "false"));
        self.agreed.clear();
        for (name, value) in self.started_with.values().flatten() {
            if self.agreed.get(name).is_none_or(|known| safety(known) < safety(value)) {
                self.agreed.insert(name.clone(), value.clone());
            }
        }
        // A node that states nothing has the default, which is safer than these two.
        self.agreed.retain(|name, value| {
            let stated = self.started_with.values().filter(|own| own.contains_key(name));
            !matches!(&**value, "1" | "true") || stated.count() == nodes
        });
    }
}

impl Metadata {
    /// The settings of a node that was started with `started_with`.
    pub fn defaults<'a>(&'a self, node: NodeId, started_with: &'a Settings) -> Defaults<'a> {
        let shared = self.node_settings.shared();
        let node = self.node_settings.nodes.get(&node).unwrap_or(shared.node);
        Defaults { node, started_with, ..shared }
    }

    /// What is in force for a topic on such a node.
    pub fn topic_config(
        &self,
        topic: &Topic,
        node: NodeId,
        started_with: &Settings,
    ) -> TopicConfig {
        let defaults = self.defaults(node, started_with);
        TopicConfig::resolve(&topic.settings, defaults, topic.replication_factor)
    }

    /// The rate that Kafka's throttle settings give a node for its side of a partition's move.
    pub fn replica_bytes_per_second(
        &self,
        id: PartitionId,
        node: NodeId,
        side: Side,
    ) -> Option<u64> {
        let rate = side.bytes_per_second(self.defaults(node, Defaults::none().started_with))?;
        side.lists(&self.topic_by_id(id.topic)?.settings, id.index, node).then_some(rate)
    }

    /// Whether [`Command::StartedWith`](super::Command::StartedWith) would tell it nothing new.
    pub fn knows_start_of(&self, node: NodeId, settings: &Settings) -> bool {
        let known = self.node_settings.started_with.get(&node);
        known.cloned().unwrap_or_default() == settings::agreed(settings)
    }

    pub(super) fn note_start(&mut self, node: NodeId, settings: &Settings) -> Result<(), Refusal> {
        self.brokers.get(&node).ok_or(Refusal::UnknownNode { node })?;
        self.node_settings.started_with.insert(node, settings::agreed(settings));
        self.agree();
        Ok(())
    }

    pub(super) fn forget_settings_of(&mut self, node: NodeId) {
        self.node_settings.nodes.remove(&node);
        self.node_settings.started_with.remove(&node);
        self.agree();
    }

    pub(super) fn agree(&mut self) {
        self.node_settings.agree(self.brokers.len());
        self.update_all(|_, _, _| {});
    }

    pub(super) fn configure(
        &mut self,
        resource: Resource,
        edits: Vec<(String, Edit)>,
        keeps_others: bool,
    ) -> Result<(), Refusal> {
        let edited = |scope, current: Option<&Settings>| {
            let mut settings = current.filter(|_| keeps_others).cloned().unwrap_or_default();
            edits
                .into_iter()
                .try_for_each(|(name, edit)| edit.apply(scope, name, &mut settings))?;
            Ok::<_, SettingError>(settings)
        };
        let checked = |settings: Result<Settings, SettingError>, is_for_one_node| {
            let check = |all| settings::check_dynamic_settings(&all, is_for_one_node).map(|()| all);
            settings.and_then(check).map_err(Refusal::InvalidNodeSetting)
        };
        match resource {
            Resource::Topic(name) => {
                // As in Kafka, a wrong setting is reported before a missing topic.
                check_topic_name(&name)?;
                let topic = self.topic(&name);
                let settings = edited(Scope::Topic, topic.map(|topic| &topic.settings))
                    .map_err(|error| Refusal::InvalidSetting { topic: name.clone(), error })?;
                topics::check_settings(&name, &settings)?;
                let topic = Topic { settings, ..Topic::clone(topic.ok_or(Refusal::UnknownTopic)?) };
                if let Some(pipeline) = &topic.pipeline {
                    pipeline.cleaners.check(&name, &topic.settings)?;
                }
                self.replace_topic(topic);
            }
            Resource::Node(node) => {
                let settings =
                    checked(edited(Scope::Node, self.node_settings.nodes.get(&node)), true)?;
                self.brokers.get(&node).ok_or(Refusal::UnknownNode { node })?;
                self.node_settings.nodes.insert(node, settings);
            }
            Resource::Cluster => {
                self.node_settings.cluster =
                    checked(edited(Scope::Node, Some(&self.node_settings.cluster)), false)?;
                self.update_all(|_, _, _| {});
            }
        }
        Ok(())
    }

    /// Stores a topic, and settles its partitions under the settings that it has now.
    pub(super) fn replace_topic(&mut self, topic: Topic) {
        let id = topic.id;
        self.topics.insert(id, Arc::new(topic));
        self.update_topic(id, |_, _, _| {});
    }
}
