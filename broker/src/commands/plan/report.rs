//! A plan for one topic, as it is printed.

use std::cmp::Reverse;

use serde::Serialize;
use weirlog_pipeline::PipelineSpec;
use weirlog_server::admin::Effect;

use super::cleaning::Cleaning;
use super::comparison::{Comparison, Examples, Fates, Refusal, Share};
use crate::commands::apply::limits_of_dedup;
use crate::input::Input;
use crate::terminal::{bar, counted, escape, excerpt, grouped, say, share, table};

const MAX_SHOWN_REASONS: usize = 10;
const MAX_SHOWN_PARTITIONS: usize = 64;
const SHOWN_SAMPLE_CHARS: usize = 100;

#[derive(Serialize)]
pub struct Report {
    topic: String,
    /// The file that the records are from, unless they are the topic's.
    input: Option<String>,
    records: u64,
    /// The records that are dead letters, and those of them that a redrive would then store.
    dead_letters_accepted: Share,
    /// There are none for a topic that does not exist yet.
    active: Option<Fates>,
    proposed: Fates,
    keys_moved: Share,
    records_moved: Share,
    ids_changed: Share,
    newly_stored: u64,
    /// The commonest first.
    newly_refused: Vec<Reason>,
    /// What the proposed stages would remove from the topic as it is.
    cleaning: Option<Cleaning>,
    dangers: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Reason {
    #[serde(flatten)]
    refusal: Refusal,
    #[serde(flatten)]
    examples: Examples,
}

impl Report {
    pub fn new(
        effect: &Effect,
        input: Option<Input>,
        found: Comparison,
        cleaning: Option<Cleaning>,
    ) -> Report {
        let (topic, keys_moved) = (effect.after.name.clone(), found.keys_moved());
        let mut newly_refused: Vec<_> = found
            .newly_refused
            .into_iter()
            .map(|(refusal, examples)| Reason { refusal, examples })
            .collect();
        newly_refused.sort_by_key(|reason| Reverse(reason.examples.count));
        let mut notes = limits_of_dedup(effect);
        let is_placed = effect.after.pipeline.as_ref().is_some_and(PipelineSpec::places_records);
        if found.keyless > 0 && !is_placed && effect.after.partitions > Some(1) {
            notes.push(format!("{topic}: producers choose where a record without a key goes, so the load is a guess, and so are the duplicates among those"));
        }
        let policy = effect.after.settings.get("cleanup.policy");
        if found.keyless > 0 && policy.is_some_and(|policy| policy.contains("compact")) {
            let keyless = counted(found.keyless, "record");
            notes.push(format!("{topic}: the topic is compacted, so it refuses the {keyless} without a key before any stage runs"));
        }
        if effect.fills && input.is_some() {
            notes.push(format!("{topic}: records that the topic already holds are not counted as duplicates, though they will be"));
        }
        Report {
            topic,
            input: input.map(|input| input.to_string()),
            records: found.records,
            dead_letters_accepted: Share { count: found.letters_accepted, of: found.letters },
            active: effect.before.is_some().then_some(found.active),
            proposed: found.proposed,
            keys_moved,
            records_moved: found.moved,
            ids_changed: found.ids_changed,
            newly_stored: found.newly_stored,
            newly_refused,
            cleaning,
            dangers: effect.dangers.clone(),
            notes,
        }
    }

    pub fn print(&self) -> anyhow::Result<()> {
        let (topic, letters) = (&self.topic, self.dead_letters_accepted.of);
        let source = match &self.input {
            Some(input) => format!("{} from {input}", counted(self.records, "record")),
            None => format!(
                "{} and {}",
                counted(self.records - letters, "recent record"),
                counted(letters, "dead letter")
            ),
        };
        if self.records == 0 {
            say(format!(
                "Topic {topic}: there is no record to try; --input takes some from a file."
            ))?;
        } else {
            say(format!(
                "Topic {topic}{}: {source}",
                if self.active.is_some() { "" } else { " (new)" }
            ))?;
            self.print_fates()?;
            self.print_changes()?;
            self.print_reasons()?;
            self.print_load()?;
        }
        self.cleaning.iter().try_for_each(Cleaning::print)?;
        say("")?;
        self.dangers
            .iter()
            .try_for_each(|danger| say(format!("danger: {danger}; it needs --force")))?;
        self.notes.iter().try_for_each(|note| say(format!("note: {note}")))
    }

    fn sides(&self) -> impl Iterator<Item = &Fates> {
        self.active.iter().chain([&self.proposed])
    }

    fn print_fates(&self) -> anyhow::Result<()> {
        let row = |name: &str, count: fn(&Fates) -> u64| {
            [name.to_owned()].into_iter().chain(self.sides().map(count).map(grouped)).collect()
        };
        let heading =
            ["", "NOW", "PROPOSED"].into_iter().filter(|it| self.active.is_some() || *it != "NOW");
        let mut rows = vec![
            heading.map(String::from).collect(),
            row("Stored", |fates| fates.stored),
            row("Duplicates", |fates| fates.duplicates),
            row("Dead-lettered", |fates| fates.dead_lettered),
            row("Dropped", |fates| fates.dropped),
        ];
        if self.sides().any(|fates| fates.held > 0) {
            rows.push(row("Holding up their batch", |fates| fates.held));
        }
        rows.push(row("CPU a record, in ns", |fates| fates.cpu_ns_per_record));
        say(format!("\n{}", table(2, &[1, 2], rows)))
    }

    fn print_changes(&self) -> anyhow::Result<()> {
        let shares = [
            ("Keys that move", self.keys_moved),
            ("Records that move", self.records_moved),
            ("Ids that change", self.ids_changed),
            ("Dead letters that pass", self.dead_letters_accepted),
        ];
        let known = shares.iter().filter(|(_, it)| it.of > 0 && self.active.is_some());
        let rows: Vec<_> = known
            .map(|(name, it)| {
                vec![
                    (*name).to_owned(),
                    share(it.count, it.of),
                    format!("{} of {}", grouped(it.count), grouped(it.of)),
                ]
            })
            .collect();
        if rows.is_empty() { Ok(()) } else { say(format!("\n{}", table(2, &[1], rows))) }
    }

    fn print_reasons(&self) -> anyhow::Result<()> {
        for Reason { refusal, examples } in self.newly_refused.iter().take(MAX_SHOWN_REASONS) {
            let Refusal { fate, stage, reason } = refusal;
            say(format!(
                "\n  Newly {fate}: {}, by {stage}: {}",
                grouped(examples.count),
                escape(reason)
            ))?;
            for sample in &examples.samples {
                say(format!("    {}", escape(&excerpt(sample, SHOWN_SAMPLE_CHARS))))?;
            }
        }
        match self.newly_refused.len().saturating_sub(MAX_SHOWN_REASONS) {
            0 => Ok(()),
            more => say(format!("\n  --json lists {}.", counted(more as u64, "more reason"))),
        }
    }

    fn print_load(&self) -> anyhow::Result<()> {
        let load = &self.proposed.stored_by_partition;
        let most =
            self.sides().flat_map(|fates| &fates.stored_by_partition).copied().max().unwrap_or(0);
        let mut shown: Vec<_> = (0..load.len()).collect();
        shown.sort_by_key(|partition| Reverse(load[*partition]));
        shown.truncate(MAX_SHOWN_PARTITIONS);
        shown.sort_unstable();
        let which = if shown.len() < load.len() {
            format!(" (the busiest {})", shown.len())
        } else {
            String::new()
        };
        let order = if self.active.is_some() { ": now, and proposed" } else { "" };
        let rows = shown.into_iter().map(|partition| {
            let cells =
                self.sides().flat_map(|fates| match fates.stored_by_partition.get(partition) {
                    Some(stored) => [grouped(*stored), bar(*stored, most)],
                    None => ["-".to_owned(), String::new()],
                });
            [format!("{partition}:")].into_iter().chain(cells).collect()
        });
        say(format!("\n  Stored, by partition{which}{order}\n{}", table(4, &[0, 1, 3], rows)))
    }
}
