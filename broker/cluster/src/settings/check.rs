//! Which settings are refused, and with what words.

use serde::{Deserialize, Serialize};

use super::table::REMOVED;
use super::values::MAX_VALUE_BYTES;
use super::{Effect, NODE_ID_NAMES, Scope, Setting, Settings};

/// Why a setting was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum SettingError {
    #[error("unknown setting {name:?}{}", nearest.as_ref().map(|n| format!("; did you mean {n:?}?")).unwrap_or_default())]
    Unknown { name: String, nearest: Option<String> },
    #[error("{name:?} cannot be {value:?}: it takes {expected}")]
    Invalid { name: String, value: String, expected: String },
    #[error("{name:?} has a value of {bytes} bytes, and the limit is {MAX_VALUE_BYTES}")]
    TooLong { name: String, bytes: usize },
    #[error("{name:?} was removed in Kafka 4, and means nothing here either; leave it out")]
    Removed { name: String },
    #[error("{name:?} is not a list, so nothing can be appended to it or subtracted from it")]
    NotAList { name: String },
    #[error("{name:?} cannot change while a node runs; start the node with --set")]
    ReadOnly { name: String },
    #[error("all nodes must agree on {name:?}, so set it for the whole cluster or for a topic")]
    NotPerNode { name: String },
}

/// As much of a user's text as a message repeats.
pub(super) fn excerpt(text: &str) -> String {
    text.chars().take(200).collect()
}

/// Checks one setting of a topic.
pub fn check_topic_setting(name: &str, value: &str) -> Result<(), SettingError> {
    check(Scope::Topic, name, value).map(drop)
}

/// Checks one setting of a node, which may be a default for topics.
pub fn check_node_setting(name: &str, value: &str) -> Result<(), SettingError> {
    check(Scope::Node, name, value).map(drop)
}

/// Checks all of a topic's own settings, alone and together.
pub(crate) fn check_topic_settings(settings: &Settings) -> Result<(), SettingError> {
    settings.iter().try_for_each(|(name, value)| check_topic_setting(name, value))?;
    check_lags(settings, "")
}

/// Checks all that a node is started with.
pub(crate) fn check_node_settings(settings: &Settings) -> Result<(), SettingError> {
    for (name, value) in settings {
        let setting = check(Scope::Node, name, value)?;
        let expected = if NODE_ID_NAMES.contains(&&**name) {
            "its value from --node-id"
        } else if setting.topic_name.is_none()
            && setting.is_dynamic
            && setting.effect == Effect::Applies
        {
            // A leader throttles for its follower, and cannot see what that was started with.
            "a value only while the node runs, as from kafka-configs"
        } else {
            continue;
        };
        let (name, value) = (name.clone(), excerpt(value));
        return Err(SettingError::Invalid { name, value, expected: expected.to_owned() });
    }
    check_lags(settings, "log.cleaner.")
}

/// Checks all that is set, while nodes run, for one of them or for the whole cluster.
pub(crate) fn check_dynamic_settings(
    settings: &Settings,
    is_for_one_node: bool,
) -> Result<(), SettingError> {
    for (name, value) in settings {
        let setting = check(Scope::Node, name, value)?;
        if !setting.is_dynamic {
            return Err(SettingError::ReadOnly { name: name.clone() });
        }
        if setting.is_agreed && is_for_one_node {
            return Err(SettingError::NotPerNode { name: name.clone() });
        }
    }
    check_lags(settings, "log.cleaner.")
}

fn check_lags(settings: &Settings, prefix: &str) -> Result<(), SettingError> {
    let [min, max] = ["min", "max"].map(|end| format!("{prefix}{end}.compaction.lag.ms"));
    let lag = |name| settings.get(name)?.trim().parse::<i64>().ok();
    match lag(&min).zip(lag(&max)) {
        Some((least, most)) if least > most => Err(SettingError::Invalid {
            name: min.clone(),
            value: least.to_string(),
            expected: format!("no more than {max:?}, which is {most}"),
        }),
        _ => Ok(()),
    }
}

pub(super) fn find(scope: Scope, name: &str) -> Result<&'static Setting, SettingError> {
    if let Some(setting) = scope.settings().get(name) {
        return Ok(setting);
    }
    let name = excerpt(name);
    if REMOVED.contains(&name.strip_prefix("log.").unwrap_or(&name)) {
        return Err(SettingError::Removed { name });
    }
    let known = scope.settings().keys();
    let nearest = known.map(|known| (strsim::damerau_levenshtein(known, &name), *known)).min();
    let nearest = nearest.filter(|(distance, _)| distance * 2 <= name.len());
    Err(SettingError::Unknown { name, nearest: nearest.map(|(_, known)| known.to_owned()) })
}

fn check(scope: Scope, name: &str, value: &str) -> Result<&'static Setting, SettingError> {
    let setting = find(scope, name)?;
    if value.len() > MAX_VALUE_BYTES {
        return Err(SettingError::TooLong { name: name.to_owned(), bytes: value.len() });
    }
    let only = setting.default_value(1).filter(|_| setting.effect == Effect::Fixed);
    let expected = match (setting.values.read(value), only) {
        (read, Some(only)) if read.as_ref() != Some(&only) => {
            format!("only {only:?}. {}", setting.meaning)
        }
        (None, _) => setting.values.expected(),
        (Some(_), _) => return Ok(setting),
    };
    Err(SettingError::Invalid { name: name.to_owned(), value: excerpt(value), expected })
}
