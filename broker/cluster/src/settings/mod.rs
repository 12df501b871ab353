//! The settings of topics and nodes, under Kafka's names. A value is checked when it is set, so
//! reading one cannot fail. One that is accepted takes effect, or is said to be ignored.

mod check;
mod edit;
mod layers;
mod resolve;
mod table;
mod values;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub use check::{SettingError, check_node_setting, check_topic_setting};
pub(crate) use check::{check_dynamic_settings, check_node_settings, check_topic_settings};
pub use edit::Edit;
pub(crate) use layers::Layers;
pub use layers::{Defaults, Described, Side, Source, Synonym};
pub use resolve::{Fsync, NodeConfig, TopicConfig};
pub use values::Type;

use values::Values;

/// Settings by name, each as it was given.
pub type Settings = BTreeMap<String, String>;

/// The topic setting behind a pipeline file's `fsync` key.
pub const FSYNC: &str = "weirlog.fsync";

/// The settings that show a node's id. None sets it.
pub const NODE_ID_NAMES: [&str; 2] = ["node.id", "broker.id"];

/// What `sasl.enabled.mechanisms` may list.
pub const SASL_MECHANISMS: [&str; 3] = ["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"];

/// One setting: of topics, of nodes, or of topics with a default on nodes.
#[derive(Debug)]
pub struct Setting {
    /// Its name on a topic.
    pub topic_name: Option<&'static str>,
    /// Its name on a node.
    pub node_name: Option<&'static str>,
    /// What it does, or else why it does nothing, in a line.
    pub meaning: &'static str,
    /// What giving it a value does.
    pub effect: Effect,
    values: Values,
    default: Fallback,
    /// Whether a node's value can be changed while it runs.
    is_dynamic: bool,
    /// Whether the controller and every replica must read the same value.
    is_agreed: bool,
    /// The node setting that it states in another unit, and that unit in milliseconds.
    spelling_of: Option<(&'static str, i64)>,
}

/// What giving a setting a value does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It takes effect.
    Applies,
    /// It is checked and stored, and changes nothing.
    Ignored,
    /// Anything but the default is refused.
    Fixed,
}

#[derive(Clone, Copy, Debug)]
enum Fallback {
    Is(&'static str),
    ByReplicas(fn(usize) -> String),
    Unset,
}

impl Setting {
    const fn topic(name: &'static str, values: Values, default: Fallback) -> Setting {
        Setting { topic_name: Some(name), node_name: None, ..Setting::node(name, values, default) }
    }

    const fn node(name: &'static str, values: Values, default: Fallback) -> Setting {
        Setting {
            topic_name: None,
            node_name: Some(name),
            meaning: "",
            effect: Effect::Applies,
            values,
            default,
            is_dynamic: false,
            is_agreed: false,
            spelling_of: None,
        }
    }

    const fn on_nodes(self, name: &'static str) -> Setting {
        Setting { node_name: Some(name), ..self.dynamic() }
    }

    const fn means(self, meaning: &'static str) -> Setting {
        Setting { meaning, ..self }
    }

    const fn ignored(self) -> Setting {
        Setting { effect: Effect::Ignored, ..self }
    }

    const fn fixed(self) -> Setting {
        Setting { effect: Effect::Fixed, ..self }
    }

    const fn dynamic(self) -> Setting {
        Setting { is_dynamic: true, ..self }
    }

    const fn agreed(self) -> Setting {
        Setting { is_agreed: true, ..self }
    }

    const fn spells(self, name: &'static str, unit_ms: i64) -> Setting {
        Setting { spelling_of: Some((name, unit_ms)), ..self }
    }

    /// Every setting.
    pub fn all() -> impl Iterator<Item = &'static Setting> + Clone {
        table::SETTINGS.iter()
    }

    /// Its type.
    pub fn kind(&self) -> Type {
        self.values.kind()
    }

    /// Its default where there are this many replicas, if it has one.
    pub fn default_value(&self, replication_factor: usize) -> Option<String> {
        match self.default {
            Fallback::Is(value) => Some(value.to_owned()),
            Fallback::ByReplicas(value) => Some(value(replication_factor)),
            Fallback::Unset => None,
        }
    }

    /// Its meaning, beginning with whether it has an effect.
    pub fn documentation(&self) -> String {
        match self.effect {
            Effect::Applies => format!("{}.", self.meaning),
            Effect::Ignored => format!("Ignored. {}.", self.meaning),
            Effect::Fixed => format!("Only the default is accepted. {}.", self.meaning),
        }
    }
}

/// Whose setting a name is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Topic,
    Node,
}

type Index = BTreeMap<&'static str, &'static Setting>;

impl Scope {
    /// Its settings, by name.
    fn settings(self) -> &'static Index {
        fn index(name: fn(&Setting) -> Option<&'static str>) -> Index {
            Setting::all().filter_map(|setting| Some((name(setting)?, setting))).collect()
        }
        static TOPIC: LazyLock<Index> = LazyLock::new(|| index(|setting| setting.topic_name));
        static NODE: LazyLock<Index> = LazyLock::new(|| index(|setting| setting.node_name));
        match self {
            Scope::Topic => &TOPIC,
            Scope::Node => &NODE,
        }
    }
}

/// Why a setting of a topic or a node has no effect, if it is one that is accepted and ignored.
pub fn why_ignored(name: &str) -> Option<&'static str> {
    let setting = Scope::Topic.settings().get(name).or(Scope::Node.settings().get(name))?;
    (setting.effect == Effect::Ignored).then_some(setting.meaning)
}

/// Those of a node's settings that the controller and every replica must agree on.
pub fn agreed(node: &Settings) -> Settings {
    let read = |(name, value): (&String, &String)| {
        let setting = Scope::Node.settings().get(&**name).filter(|setting| setting.is_agreed)?;
        Some((name.clone(), setting.values.read(value)?))
    };
    node.iter().filter_map(read).collect()
}
