//! Counts a run's outcomes.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use weirlog_abi::Kind;

use super::outcome::Outcome;
use super::setup::Setup;
use crate::terminal::{bar, counted, grouped, say, share, table};

const MAX_SHOWN_REASONS: usize = 10;

#[derive(Default, Serialize)]
pub struct Summary<'a> {
    records: u64,
    verdicts: BTreeMap<&'static str, u64>,
    reasons: BTreeMap<&'a str, u64>,
    /// For a partitioner: the records that each partition gets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    partitions: Vec<u64>,
    /// For dedup: the records whose id an earlier one had.
    #[serde(skip_serializing_if = "Option::is_none")]
    duplicates: Option<u64>,
}

impl<'a> Summary<'a> {
    pub fn of(outcomes: &'a [Outcome], setup: &Setup) -> Summary<'a> {
        let mut summary = Summary { records: outcomes.len() as u64, ..Summary::default() };
        if setup.kind == Kind::Partitioner {
            summary.partitions = vec![0; setup.partitions as usize];
        }
        let (mut ids, mut duplicates) = (HashSet::new(), 0);
        for outcome in outcomes {
            *summary.verdicts.entry(outcome.name()).or_default() += 1;
            match outcome {
                Outcome::Partition { partition } => summary.partitions[*partition as usize] += 1,
                Outcome::Pass if setup.kind == Kind::Partitioner => summary.partitions[0] += 1,
                Outcome::Id { id } => duplicates += u64::from(!ids.insert(id)),
                Outcome::Reject { reason, .. } => *summary.reasons.entry(reason).or_default() += 1,
                _ => {}
            }
        }
        Summary { duplicates: (setup.kind == Kind::Dedup).then_some(duplicates), ..summary }
    }

    pub fn faults(&self) -> u64 {
        self.verdicts.get("fault").copied().unwrap_or(0)
    }

    pub fn print(&self) -> anyhow::Result<()> {
        let row =
            |name: &str, count| vec![grouped(count), share(count, self.records), name.to_owned()];
        let verdicts = self.verdicts.iter().map(|(name, count)| row(name, *count));
        let rows =
            verdicts.chain(self.duplicates.map(|count| row("of the ids are duplicates", count)));
        say(format!("{}\n{}", counted(self.records, "record"), table(2, &[0, 1], rows)))?;

        let mut reasons = Vec::from_iter(&self.reasons);
        reasons.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        if !reasons.is_empty() {
            let rows =
                reasons.iter().take(MAX_SHOWN_REASONS).map(|(reason, count)| row(reason, **count));
            say(format!("\nThe commonest reasons to reject\n{}", table(2, &[0, 1], rows)))?;
        }
        if let Some(most) = self.partitions.iter().max() {
            let rows = (self.partitions.iter().enumerate()).map(|(index, count)| {
                [vec![format!("{index}:")], row(&bar(*count, *most), *count)].concat()
            });
            say(format!("\nRecords by partition\n{}", table(2, &[0, 1, 2], rows)))?;
        }
        Ok(())
    }
}
