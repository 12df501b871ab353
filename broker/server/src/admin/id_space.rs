//! Decides what a new version does with the ids in the window, by trying its dedup plugin beside the
//! last one on a sample of the stored records.
//!
//! Two plugins that give one record different ids must not share a window's ids: what one calls this
//! record, the other may call the next, which would be dropped as a duplicate.

use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::future::join_all;
use weirlog_cluster::Topic;
use weirlog_pipeline::{DedupSpec, PipelineSpec, Source};
use weirlog_records::{Offset, PartitionId, PipelineVersion};

use super::Failure;
use crate::node::{Node, Purpose};
use crate::partition::Page;
use crate::peers::{Bounds, Read};

const SAMPLED_PARTITIONS: usize = 16;
/// How many offsets are read at each end of a partition.
const SAMPLED_OFFSETS: i64 = 200;

/// How a plugin's ids compare with another's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Same,
    /// It gives ids to records that had none.
    More,
    /// No stored record gets an id from both.
    Unknown,
    Other,
}

/// What a version does with the ids.
#[derive(Clone, Copy, Default)]
pub(super) struct Choice {
    pub space: PipelineVersion,
    pub fills: bool,
    /// Whether it keeps another plugin's ids without having seen that they agree.
    pub is_blind: bool,
}

/// Chooses for the next version of `topic`. With `fresh_ids`, no id of an earlier one is kept.
pub(super) async fn choose(
    node: &Arc<Node>,
    topic: Option<&Topic>,
    next: &PipelineSpec,
    fresh_ids: bool,
) -> Result<Choice, Failure> {
    let choice = |space, fills| Choice { space, fills, is_blind: false };
    let Some(dedup) = &next.dedup else { return Ok(Choice::default()) };
    let Some(topic) = topic else { return Ok(choice(PipelineVersion(1), false)) };
    let fresh = PipelineVersion(topic.pipeline_version.0 + 1);
    let mut earlier = topic.history.iter().rev().filter_map(|version| {
        let pipeline = version.pipeline.as_ref()?;
        let dedup = PipelineSpec::from_definition(&pipeline.definition).ok()?.dedup?;
        Some((version.number, pipeline.id_space, dedup))
    });
    let Some((number, space, last)) = earlier.next().filter(|_| !fresh_ids) else {
        return Ok(choice(fresh, true));
    };
    let has_gap = number != topic.pipeline_version
        || topic.pipeline.as_ref().is_some_and(|active| active.is_filling || active.unfilled > 0);
    if last.stage.decides_like(&dedup.stage) {
        return Ok(choice(space, has_gap));
    }
    let own =
        earlier.find(|(_, other, old)| *other != space && old.stage.decides_like(&dedup.stage));
    Ok(match compare(node, topic, last, dedup.clone()).await? {
        Likeness::Same => choice(space, has_gap),
        Likeness::More => choice(space, true),
        Likeness::Unknown => Choice { space, fills: true, is_blind: true },
        Likeness::Other => choice(own.map_or(fresh, |(_, space, _)| space), true),
    })
}

async fn compare(
    node: &Arc<Node>,
    topic: &Topic,
    old: DedupSpec,
    new: DedupSpec,
) -> Result<Likeness, Failure> {
    let Some(pages) = sample(node, topic, old.window_ms).await? else {
        // Records may yet arrive before the switch.
        return Ok(Likeness::More);
    };
    let (loader, name) = (node.clone(), topic.name.clone());
    let partition = PartitionId { topic: topic.id, index: Default::default() };
    let source = Source { partition, partitions: 1, base: Offset(0), dead_letter_partitions: &[] };
    let compare = move || {
        let load = |dedup| {
            let spec = PipelineSpec { dedup: Some(dedup), ..PipelineSpec::default() };
            loader.load_pipeline(&name, &spec, Purpose::Trial)
        };
        let new = load(new)?;
        // A plugin that no longer loads must not stand in the way of its successor.
        let Ok(old) = load(old) else { return Ok(Likeness::Other) };
        let (mut likeness, mut have_met) = (Likeness::Same, false);
        for page in pages {
            page.visit(|portion| {
                let [old, new] = [&old, &new].map(|it| it.identify(&portion.records, source).ids);
                have_met |= old.iter().zip(&new).any(|(old, new)| old.is_some() && new.is_some());
                let each = old.into_iter().zip(new).map(|ids| match ids {
                    (Some(old), Some(new)) if old != new => Likeness::Other,
                    (None, Some(_)) => Likeness::More,
                    _ => Likeness::Same,
                });
                likeness = each.fold(likeness, Likeness::max);
                ControlFlow::<()>::Continue(())
            })
            .map_err(|error| Failure::Failed(error.to_string()))?;
        }
        Ok(if have_met { likeness } else { Likeness::Unknown })
    };
    node.compute(compare).await
}

/// The oldest and the newest records within the window, from partitions that have some. There is no
/// sample of a topic that has never held a record.
async fn sample(
    node: &Arc<Node>,
    topic: &Topic,
    window_ms: u64,
) -> Result<Option<Vec<Page>>, Failure> {
    let ends = async |partition| {
        let held = node
            .ask_leader(partition, Bounds { within_ms: Some(window_ms), ..Bounds::STABLE })
            .await?;
        if held.is_empty() {
            return Ok((held.end > Offset(0)).then(Vec::new));
        }
        let tail = held.start.max(held.end + -SAMPLED_OFFSETS)..held.end;
        let head = held.start..tail.start.min(held.start + SAMPLED_OFFSETS);
        Ok(Some(vec![
            node.ask_leader(partition, Read(head)).await?,
            node.ask_leader(partition, Read(tail)).await?,
        ]))
    };
    let partitions: Vec<_> = topic.assignments().map(|(id, _)| id).collect();
    let (mut pages, mut trouble, mut was_used) = (Vec::new(), None::<String>, false);
    for some in partitions.chunks(SAMPLED_PARTITIONS) {
        for answer in join_all(some.iter().copied().map(ends)).await {
            match answer {
                Ok(more) => {
                    was_used |= more.is_some();
                    pages.extend(more.into_iter().flatten());
                }
                Err(cause) => trouble = Some(cause),
            }
        }
        if pages.len() >= SAMPLED_PARTITIONS || trouble.is_some() {
            break;
        }
    }
    match trouble.filter(|_| pages.is_empty()) {
        None => Ok(was_used.then_some(pages)),
        Some(cause) => Err(Failure::Failed(format!(
            "nothing was changed, as the new dedup plugin cannot be tried on the stored records: {cause}"
        ))),
    }
}
