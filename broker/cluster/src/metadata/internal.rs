//! What may not be done to the topics that hold the groups and the transactions. Kafka allows each of
//! these, and then loses state or looks for it in the wrong partition.

use super::{Refusal, Topic};
use crate::groups::OFFSETS_TOPIC;
use crate::settings::{Settings, TopicConfig};
use crate::transactions::TRANSACTIONS_TOPIC;

/// The topics in which the cluster keeps its own state. Each is created when it is first needed.
pub const INTERNAL_TOPICS: [&str; 2] = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC];

impl Topic {
    /// Whether the cluster keeps its own state in it.
    pub fn is_internal(&self) -> bool {
        INTERNAL_TOPICS.contains(&&*self.name)
    }
}

/// Refuses if `topic` is internal. `rule` says what it must or cannot do, and why.
pub(super) fn guard(topic: &str, rule: &str) -> Result<(), Refusal> {
    match INTERNAL_TOPICS.contains(&topic) {
        true => Err(Refusal::Internal { topic: topic.to_owned(), rule: rule.to_owned() }),
        false => Ok(()),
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
        "must state cleanup.policy=compact: any other would lose that or keep every change",
    )
}
