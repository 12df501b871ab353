//! The requests and answers that are about dead letters. Each names the topic that they came from.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_cluster::Redriven;
use weirlog_pipeline::LetterFilter;
use weirlog_records::{Offset, PartitionId, PartitionIndex, Tally};

/// Asks where a topic's dead letters are, once those on their way have arrived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocateLetters {
    /// The topic.
    pub topic: String,
}

/// Where a topic's dead letters are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LetterPlaces {
    /// The partitions that may hold some, among other topics' letters.
    pub logs: Vec<LetterLog>,
    /// The letters that each of the topic's partitions has taken back.
    pub redriven: Vec<Redriven>,
    /// Why the picture may be incomplete.
    pub doubts: Vec<String>,
}

/// Some offsets of one partition of a dead-letter topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LetterLog {
    /// The dead-letter topic.
    pub topic: String,
    /// The partition.
    pub partition: PartitionId,
    /// The offsets.
    pub offsets: Range<Offset>,
}

/// Sends the first of these dead letters through the topic's pipeline. None that was sent before is
/// sent again, so the request may be repeated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Redrive {
    /// The topic.
    pub topic: String,
    /// Where the letters are.
    pub letters: LetterLog,
    /// Which of them.
    pub filter: LetterFilter,
}

/// What one step of a redrive did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RedriveStep {
    /// The offset to go on from.
    pub next: Offset,
    /// What became of the letters that it sent.
    pub sent: Tally,
    /// How many had been sent before.
    pub sent_before: u64,
    /// How many it left because a redrive has shown that the active version refuses them.
    pub refused_before: u64,
    /// How many it left because the topic lacks their partition, or would refuse their key or time.
    pub unfit: u64,
}

/// Copies a stored record to a dead-letter topic. The answer is that topic's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SendLetter {
    /// The record's topic.
    pub topic: String,
    /// Its partition.
    pub partition: PartitionIndex,
    /// Its offset.
    pub offset: Offset,
    /// Why a consumer cannot process it.
    pub reason: String,
    /// Which of the topic's dead-letter topics, if not the first.
    pub to: Option<String>,
}
