//! What may not be done to the topic that holds the groups' offsets. Kafka allows each of these, and
//! then loses offsets or looks for them in the wrong partition.

use super::{Refusal, Topic};
use crate::groups::OFFSETS_TOPIC;
use crate::settings::{Settings, TopicConfig};

impl Topic {
    /// Whether the cluster keeps its own state in it.
    pub fn is_internal(&self) -> bool {
        *self.name == *OFFSETS_TOPIC
    }
}

/// Refuses if `topic` is internal. `rule` says what it must or cannot do, and why.
pub(super) fn guard(topic: &str, rule: &str) -> Result<(), Refusal> {
    match topic {
        OFFSETS_TOPIC => Err(Refusal::Internal { topic: topic.to_owned(), rule: rule.to_owned() }),
        _ => Ok(()),
    }
}

/// The topic must state its policy itself, so that no change of a default reaches it.
pub(super) fn check_policy(topic: &str, settings: &Settings) -> Result<(), Refusal> {
    let config = TopicConfig::resolve(settings, &Settings::new(), 1);
    if config.compacted && !config.deletes {
        return Ok(());
    }
    guard(
        topic,
        "must state cleanup.policy=compact: any other would lose them or keep every commit",
    )
}
