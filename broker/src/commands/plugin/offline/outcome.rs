//! What a plugin says of each record, in the form that is printed, saved and compared.

use std::fmt;

use serde::{Serialize, Serializer};
use weirlog_abi::Kind;
use weirlog_abi::host::{Call, Record, Rejection, Retention, Verdict, Verdicts};
use weirlog_runtime::Plugin;

use super::sample::View;
use super::setup::Setup;
use crate::input::whole_record::Data;
use crate::terminal::escape_bytes;

#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Outcome {
    Pass,
    Drop,
    Keep,
    Delete,
    Partition {
        partition: u32,
    },
    Id {
        id: Name,
    },
    Rank {
        group: Option<Name>,
        rank: i64,
        keep: u32,
    },
    Reject {
        reason: String,
        /// Where a dead-letter plugin routes it.
        #[serde(skip_serializing_if = "Option::is_none")]
        topic: Option<String>,
    },
    Fault {
        reason: String,
    },
}

/// An id or a group.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name(Vec<u8>);

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Data::from(&self.0[..]).serialize(serializer)
    }
}

/// An outcome, and the line of the input that it is for.
#[derive(Serialize)]
pub struct Numbered<'a> {
    pub line: u64,
    #[serde(flatten)]
    pub outcome: &'a Outcome,
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Drop => "drop",
            Self::Keep => "keep",
            Self::Delete => "delete",
            Self::Partition { .. } => "partition",
            Self::Id { .. } => "id",
            Self::Rank { .. } => "rank",
            Self::Reject { .. } => "reject",
            Self::Fault { .. } => "fault",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::Pass | Self::Drop | Self::Keep | Self::Delete => Ok(()),
            Self::Partition { partition } => write!(f, " {partition}"),
            Self::Id { id } => write!(f, " {}", escape_bytes(&id.0)),
            Self::Rank { group: None, rank, keep } => write!(f, " {rank} in its key, keep {keep}"),
            Self::Rank { group: Some(group), rank, keep } => {
                write!(f, " {rank} in \"{}\", keep {keep}", escape_bytes(&group.0))
            }
            Self::Reject { reason, topic: Some(topic) } => write!(f, " to {topic}: {reason}"),
            Self::Reject { reason, .. } | Self::Fault { reason } => write!(f, ": {reason}"),
        }
    }
}

impl From<Verdict<'_>> for Outcome {
    fn from(verdict: Verdict<'_>) -> Outcome {
        match verdict {
            Verdict::Pass | Verdict::Topic(_) => Self::Pass,
            Verdict::Drop => Self::Drop,
            Verdict::Keep => Self::Keep,
            Verdict::Partition(partition) => Self::Partition { partition },
            Verdict::Id(id) => Self::Id { id: Name(id.into()) },
            Verdict::Rank { group, rank, keep } => {
                Self::Rank { group: group.map(|group| Name(group.into())), rank, keep }
            }
            Verdict::Reject(reason) => Self::Reject { reason: reason.into(), topic: None },
            Verdict::Fault(reason) => Self::Fault { reason: reason.into() },
        }
    }
}

/// Asks about every record, `batch` at a time.
pub fn judge(plugin: &Plugin, setup: &Setup, view: &View<'_>, batch: usize) -> Vec<Outcome> {
    let Some(call) = super::call(setup.kind, setup.partitions) else {
        let retention = plugin.retain(&view.log);
        let outcome = |offset| match &retention {
            Retention::Start(start) if offset < *start => Outcome::Delete,
            Retention::Start(_) => Outcome::Keep,
            Retention::Reject(reason) => Verdict::Reject(reason).into(),
            Retention::Fault(reason) => Verdict::Fault(reason).into(),
        };
        return (0..view.log.end_offset).map(outcome).collect();
    };
    let (mut outcomes, mut verdicts) = (Vec::new(), Verdicts::default());
    for records in view.records.chunks(batch) {
        plugin.call(call, records, &mut verdicts);
        let first = outcomes.len();
        outcomes.extend(verdicts.iter().map(Outcome::from));
        if setup.kind == Kind::DeadLetter {
            route(plugin, &setup.dead_letter_topics, records, &verdicts, &mut outcomes[first..]);
        }
    }
    outcomes
}

/// Gives a topic to each record that the plugin has rejected.
fn route(
    plugin: &Plugin,
    topics: &[String],
    records: &[Record<'_>],
    verdicts: &Verdicts,
    outcomes: &mut [Outcome],
) {
    let (mut letters, mut rejections, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for ((verdict, record), outcome) in verdicts.iter().zip(records).zip(outcomes) {
        if let Verdict::Reject(reason) = verdict {
            letters.push(*record);
            rejections.push(Rejection { stage: Kind::DeadLetter, reason });
            places.push(outcome);
        }
    }
    let (names, mut routes) =
        (Vec::from_iter(topics.iter().map(String::as_str)), Verdicts::default());
    plugin.call(Call::Route { topics: &names, rejections: &rejections }, &letters, &mut routes);
    for (route, outcome) in routes.iter().zip(places) {
        match (route, outcome) {
            (Verdict::Topic(at), Outcome::Reject { topic, .. }) => {
                *topic = Some(topics[at as usize].clone());
            }
            (Verdict::Pass, Outcome::Reject { topic, .. }) => *topic = topics.first().cloned(),
            (fault, outcome) => *outcome = fault.into(),
        }
    }
}
