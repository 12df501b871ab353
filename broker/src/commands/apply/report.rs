//! What a change to topics did, or would do.

use serde::Serialize;
use similar::TextDiff;
use weirlog_cluster::Change;
use weirlog_pipeline::{Scope, TopicSpec, file};
use weirlog_server::admin::{Applied, Effect, Manner};

use crate::commands::topic::ignored_notes;
use crate::exit::usage;
use crate::terminal::{counted, duration, say, say_json};

#[derive(Serialize)]
pub struct Report {
    dry_run: bool,
    changed: bool,
    topics: Vec<Topic>,
    dangers: Vec<String>,
    notes: Vec<String>,
    #[serde(skip)]
    force: bool,
}

#[derive(Serialize)]
struct Topic {
    #[serde(flatten)]
    change: Change,
    /// Whether its id windows are filled from the stored records.
    fills: bool,
    diff: String,
}

impl Report {
    pub fn new(
        Applied { topics, absent }: Applied,
        manner: &Manner,
        mut notes: Vec<String>,
    ) -> Report {
        let changed = topics.iter().any(|effect| !effects(&effect.change).is_empty());
        for effect in &topics {
            notes.extend(limits_of_dedup(effect));
            notes.extend(ignored_notes(&effect.after.name, &effect.after.settings));
        }
        notes.extend(absent.iter().filter(|_| changed).map(|node| {
            format!("node {node} is down or does not answer; it loads the change before it takes a record again")
        }));
        let dangers = topics.iter().flat_map(|effect| effect.dangers.clone()).collect();
        let topic = |effect: Effect| Topic {
            diff: diff(&effect),
            fills: effect.fills,
            change: effect.change,
        };
        let Manner { dry_run, force, .. } = *manner;
        Report {
            dry_run,
            changed,
            topics: topics.into_iter().map(topic).collect(),
            dangers,
            notes,
            force,
        }
    }

    /// A dry run fails as the real one would.
    pub fn print(&self, json: bool) -> anyhow::Result<()> {
        if json { say_json(self) } else { self.print_text() }?;
        match self.dangers.is_empty() || self.force {
            true => Ok(()),
            false => Err(usage("this change endangers data or order, and needs --force")),
        }
    }

    fn print_text(&self) -> anyhow::Result<()> {
        for topic in self.topics.iter().filter(|topic| self.dry_run && !topic.diff.is_empty()) {
            say(&topic.diff)?;
        }
        for Topic { change, fills, .. } in &self.topics {
            let mut effects = effects(change);
            if *fills {
                let tense = if self.dry_run { "to be filled" } else { "filled" };
                effects.push(format!("id windows {tense} from the stored records"));
            }
            let effects = if effects.is_empty() { "unchanged".into() } else { effects.join("; ") };
            say(format!("{}: {effects}", change.topic))?;
        }
        self.dangers.iter().try_for_each(|danger| say(format!("danger: {danger}")))?;
        self.notes.iter().try_for_each(|note| say(format!("note: {note}")))?;
        if self.dry_run { say("This was a dry run: nothing was changed.") } else { Ok(()) }
    }
}

/// The topic before and after, as `pipeline export` prints it.
fn diff(effect: &Effect) -> String {
    let (name, after) = (&effect.after.name, file::write(&effect.after));
    let before = effect.before.as_ref().map(file::write).unwrap_or_default();
    let diff = TextDiff::from_lines(&before, &after);
    diff.unified_diff().header(&format!("{name} (now)"), &format!("{name} (new)")).to_string()
}

fn effects(change: &Change) -> Vec<String> {
    let partitions = counted(change.partitions_added.into(), "partition");
    let settings = change.settings_changed.join(", ");
    let mut effects = Vec::new();
    if change.created {
        effects.push(format!("created with {partitions}"));
    } else if change.partitions_added > 0 {
        effects.push(format!("{partitions} added"));
    }
    if !settings.is_empty() {
        effects.push(format!("{settings} {}", if change.created { "set" } else { "changed" }));
    }
    effects.extend(change.pipeline_version.map(|version| format!("pipeline version {version}")));
    effects
}

/// The limits of dedup that this change brings into play.
pub fn limits_of_dedup(effect: &Effect) -> Vec<String> {
    let Effect { change, before, after, fills, .. } = effect;
    let Some(pipeline) = &after.pipeline else { return Vec::new() };
    let Some(dedup) = &pipeline.dedup else { return Vec::new() };
    let (name, window) = (&after.name, duration(dedup.window_ms));
    let mut notes = Vec::new();
    if change.pipeline_version.is_some() {
        let missed = match (&pipeline.partitioner, dedup.scope) {
            (Some(_), _) => "in a record that the partitioner places elsewhere",
            (None, Scope::Topic) => "under another key",
            (None, Scope::Partition) => "that a client sends to another partition",
        };
        notes.push(format!(
            "{name}: each partition has its own ids, so the same id {missed} may not be caught"
        ));
    }
    if effect.keeps_ids_blindly {
        notes.push(format!(
            "{name}: no stored record gets an id from both dedup plugins, so the old one's ids are kept untested; \
             if the new one may give those ids to other records, which would be dropped, apply with --fresh-ids"
        ));
    }
    let earlier = before.as_ref().and_then(|TopicSpec { pipeline, .. }| pipeline.as_ref());
    if *fills {
        notes.push(format!(
            "{name}: a resend of a record from before this version is caught once the fill is over, if the topic still holds that record"
        ));
    } else if !change.created && change.partitions_added > 0 {
        notes.push(lapse(name, "the partition count has changed", &window));
    } else if earlier.is_some_and(|earlier| !earlier.places_like(pipeline)) {
        notes.push(lapse(name, "records are placed by another rule", &window));
    }
    notes
}

fn lapse(topic: &str, cause: &str, window: &str) -> String {
    format!(
        "{topic}: {cause}, so for {window} a resend of a record from before it may not be caught"
    )
}
