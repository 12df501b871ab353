//! The changes to a topic that endanger data or order, and so have to be forced.

use weirlog_abi::Kind;
use weirlog_cluster::Cause;
use weirlog_cluster::settings::TopicConfig;
use weirlog_pipeline::file::time_text;
use weirlog_pipeline::{CleanerSpec, TopicSpec};

/// A topic, with the settings that are in force for it.
type State<'a> = (&'a TopicSpec, &'a TopicConfig);

/// Says how going from one state to the other can do harm.
pub(super) fn dangers(
    (before, old): State<'_>,
    (after, new): State<'_>,
    cause: Cause,
) -> Vec<String> {
    let mut dangers = Vec::new();
    let stages = |topic: &TopicSpec| topic.pipeline.clone().unwrap_or_default();
    let (was, is) = (stages(before), stages(after));
    if old.compacted && new.compacted {
        const SPLIT: &str = "and the topic is compacted: a key's new values would go to another \
                             partition than its old ones, which they could then never replace";
        if before.partitions != after.partitions {
            dangers.push(format!("the partition count changes, {SPLIT}"));
        }
        if !was.places_like(&is) {
            dangers.push(format!("records are placed by another rule, {SPLIT}"));
        }
    }
    if new.compacted && !old.compacted && is.compaction.is_none() {
        dangers
            .push("compaction begins, so all but the last record of each key are deleted".into());
    }
    for (kind, native) in [
        (Kind::Retention, "retention.ms and retention.bytes"),
        (Kind::Compaction, "cleanup.policy"),
    ] {
        let [was, is] = [&was, &is].map(|it| it.cleaner(kind).map(CleanerSpec::digest));
        if was.is_some() && is.is_none() {
            dangers
                .push(format!("the {kind} stage is removed, and {native} may delete what it kept"));
        } else if was != is && cause != Cause::Apply {
            dangers.push(format!(
                "an earlier {kind} stage comes back, and may delete what is now kept"
            ));
        }
    }
    let limits = |config: &TopicConfig| match config.deletes {
        true => (config.retention_ms, config.retention_bytes),
        false => (None, None),
    };
    let ((old_ms, old_bytes), (new_ms, new_bytes)) = (limits(old), limits(new));
    if let Some(shrinkage) = shrinks(old_ms, new_ms, time_text) {
        dangers.push(format!("retention.ms {shrinkage}, so older records are deleted"));
    }
    if let Some(shrinkage) = shrinks(old_bytes, new_bytes, |bytes| bytes.to_string()) {
        dangers.push(format!("retention.bytes {shrinkage}, so the oldest records are deleted"));
    }
    let window_ms = |topic: &TopicSpec| Some(topic.pipeline.as_ref()?.dedup.as_ref()?.window_ms);
    if let Some(old_ms) = window_ms(before)
        && let Some(shrinkage) = shrinks(Some(old_ms), window_ms(after), time_text)
    {
        dangers.push(format!(
            "the dedup window {shrinkage}, so older ids are forgotten and their resends are stored"
        ));
    }
    dangers.into_iter().map(|danger| format!("{}: {danger}", after.name)).collect()
}

/// Says how a limit falls, if it does. One that is absent is no limit.
fn shrinks(old: Option<u64>, new: Option<u64>, spell: fn(u64) -> String) -> Option<String> {
    let new = new.filter(|new| old.is_none_or(|old| *new < old))?;
    Some(format!("shrinks from {} to {}", old.map_or("no limit".to_owned(), spell), spell(new)))
}
