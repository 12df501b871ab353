//! Where a value comes from. The first that states it wins: the topic, the node's dynamic settings,
//! the cluster's, what the node was started with, and last the default.

use std::str::FromStr;

use weirlog_records::{NodeId, PartitionIndex};

use super::{FSYNC, Fsync, Scope, Setting, Settings, TopicConfig, values};

static NOTHING: Settings = Settings::new();

/// Where a value is stated, under Kafka's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// On the topic.
    Topic = 1,
    /// For one node, in the metadata.
    Node = 2,
    /// For every node, in the metadata.
    Cluster = 3,
    /// When the node was started.
    Start = 4,
    /// Nowhere.
    Default = 5,
}

/// One place that states a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    /// The setting's name there.
    pub name: &'static str,
    /// Its value there.
    pub value: String,
    /// The place.
    pub source: Source,
}

/// A setting, as it is in force.
#[derive(Clone, Debug)]
pub struct Described {
    /// Its name.
    pub name: &'static str,
    /// What it is.
    pub setting: &'static Setting,
    /// Its value, if it has one.
    pub value: Option<String>,
    /// Whether it can change only with a restart.
    pub is_read_only: bool,
    /// Every place that states it, the one that wins first.
    pub synonyms: Vec<Synonym>,
}

impl Described {
    /// Where its value comes from.
    pub fn source(&self) -> Source {
        self.synonyms.first().map_or(Source::Default, |synonym| synonym.source)
    }
}

/// An end of the copy that moves a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// The node that sends.
    Leader,
    /// The node that receives.
    Follower,
}

impl Side {
    /// Whether a topic lists this replica as throttled on this side.
    pub(crate) fn lists(self, topic: &Settings, index: PartitionIndex, node: NodeId) -> bool {
        let list = topic.get(match self {
            Side::Leader => "leader.replication.throttled.replicas",
            Side::Follower => "follower.replication.throttled.replicas",
        });
        let is_it = |item| item == "*" || values::replica(item) == Some((index.0, node.0));
        list.is_some_and(|list| values::items(list).any(is_it))
    }

    /// A node's rate on this side, if it has one.
    pub(crate) fn bytes_per_second(self, defaults: Defaults<'_>) -> Option<u64> {
        Layers { own: None, defaults, replication_factor: 1 }.stated(match self {
            Side::Leader => "leader.replication.throttled.rate",
            Side::Follower => "follower.replication.throttled.rate",
        })
    }
}

/// One node's settings, among them its defaults for topics.
#[derive(Clone, Copy, Debug)]
pub struct Defaults<'a> {
    pub(crate) node: &'a Settings,
    pub(crate) cluster: &'a Settings,
    pub(crate) started_with: &'a Settings,
    /// Takes the place of `started_with` for the settings that all nodes must agree on.
    pub(crate) agreed: &'a Settings,
}

/// Those of a node that was started with these settings, and has no others.
impl<'a> From<&'a Settings> for Defaults<'a> {
    fn from(started_with: &'a Settings) -> Defaults<'a> {
        Defaults { started_with, ..Defaults::none() }
    }
}

impl Defaults<'_> {
    pub(crate) fn none() -> Defaults<'static> {
        Defaults { node: &NOTHING, cluster: &NOTHING, started_with: &NOTHING, agreed: &NOTHING }
    }

    /// Every setting of a topic on this node, by name.
    pub fn describe_topic(self, own: &Settings, replication_factor: usize) -> Vec<Described> {
        let mut all = Layers { own: Some(own), defaults: self, replication_factor }.describe();
        // The flush settings can overrule it.
        if TopicConfig::resolve(own, self, replication_factor).fsync == Fsync::Always
            && let Some(fsync) = all.iter_mut().find(|described| described.name == FSYNC)
        {
            fsync.value = Some("always".to_owned());
        }
        all
    }

    /// Every setting of this node, by name. `replication_factor` is that of a new topic.
    pub fn describe_node(self, replication_factor: usize) -> Vec<Described> {
        let mut all = Layers { own: None, defaults: self, replication_factor }.describe();
        // Kafka lists a throttle only while it is set.
        all.retain(|one| {
            one.value.is_some() || !one.setting.is_dynamic || one.setting.topic_name.is_some()
        });
        all
    }

    /// The settings that are stated for the whole cluster, by name.
    pub fn describe_cluster(self) -> Vec<Described> {
        let mut all = Defaults { cluster: self.cluster, ..Defaults::none() }.describe_node(1);
        all.retain(|described| described.source() == Source::Cluster);
        all.iter_mut().for_each(|described| described.synonyms.truncate(1));
        all
    }
}

/// All that bears on a topic, or with no `own` on a node.
#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    pub own: Option<&'a Settings>,
    pub defaults: Defaults<'a>,
    pub replication_factor: usize,
}

/// A value, as it is stated in one place.
struct Statement<'a> {
    name: &'static str,
    setting: &'static Setting,
    text: &'a str,
    source: Source,
}

impl Statement<'_> {
    fn read(&self) -> Option<String> {
        self.setting.values.read(self.text)
    }

    /// In the unit of `wanted`, of which this may be another spelling.
    fn value_of(&self, wanted: &Setting) -> Option<String> {
        match self.setting.spelling_of.filter(|_| wanted.spelling_of.is_none()) {
            Some((_, unit_ms)) => {
                Some((self.read()?.parse::<i64>().ok()? * unit_ms).max(-1).to_string())
            }
            None => self.read(),
        }
    }
}

/// The settings that state this one in other units.
fn spellings(setting: &Setting) -> impl Iterator<Item = &'static Setting> {
    let name = setting.node_name;
    Setting::all().filter(move |other| other.spelling_of.is_some_and(|(of, _)| Some(of) == name))
}

impl<'a> Layers<'a> {
    fn scope(&self) -> Scope {
        if self.own.is_some() { Scope::Topic } else { Scope::Node }
    }

    /// Every place that states a setting, the one that wins first.
    fn statements(&self, setting: &'static Setting) -> impl Iterator<Item = Statement<'a>> {
        let Defaults { node, cluster, started_with, agreed } = self.defaults;
        let start = if setting.is_agreed { agreed } else { started_with };
        let places = [
            (self.own.unwrap_or(&NOTHING), setting, Source::Topic),
            (node, setting, Source::Node),
            (cluster, setting, Source::Cluster),
            (start, setting, Source::Start),
        ];
        let spelt = spellings(setting).map(move |other| (start, other, Source::Start));
        places.into_iter().chain(spelt).filter_map(|(place, setting, source)| {
            let name =
                if source == Source::Topic { setting.topic_name } else { setting.node_name }?;
            Some(Statement { name, setting, text: place.get(name)?, source })
        })
    }

    /// The value that is stated for a setting of the table, if any is.
    pub fn stated<T: FromStr>(&self, name: &str) -> Option<T> {
        let setting = self.scope().settings()[name];
        self.statements(setting).find_map(|statement| statement.value_of(setting)?.parse().ok())
    }

    /// The value in force of a setting that has a default.
    pub fn get<T: FromStr>(&self, name: &str) -> T {
        let default =
            || self.scope().settings()[name].default_value(self.replication_factor)?.parse().ok();
        self.stated(name).or_else(default).expect("the table has a default of the field's type")
    }

    fn describe(&self) -> Vec<Described> {
        let describe = |(name, setting): (&&'static str, &&'static Setting)| {
            let mut synonyms: Vec<Synonym> = self
                .statements(setting)
                .filter_map(|one| {
                    Some(Synonym { name: one.name, value: one.read()?, source: one.source })
                })
                .collect();
            let default = setting.default_value(self.replication_factor);
            // Where a node has several spellings, Kafka gives the default to the last alone.
            let node_default = default.clone().filter(|_| spellings(setting).next().is_none());
            if let Some((name, value)) = setting.node_name.zip(node_default.clone()) {
                synonyms.push(Synonym { name, value, source: Source::Default });
            }
            Described {
                name,
                setting,
                value: self.stated(name).or(if self.own.is_some() {
                    default
                } else {
                    node_default
                }),
                is_read_only: self.own.is_none() && !setting.is_dynamic,
                synonyms,
            }
        };
        self.scope().settings().iter().map(describe).collect()
    }
}
