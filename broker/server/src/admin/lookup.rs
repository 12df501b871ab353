//! Finds where and when an id was stored.

use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::future::try_join_all;
use weirlog_cluster::Topic;
use weirlog_log::Stretch;
use weirlog_pipeline::{PipelineSpec, Source};
use weirlog_records::{Body, Offset, PartitionId, PipelineVersion, Record, RecordId};

use super::apply::active_spec;
use super::versions::latest;
use super::{Failure, LookUp, Sighting, Wanted, find};
use crate::node::{Node, Purpose};
use crate::partition::Found;
use crate::peers::{Derive, Find, Read};

const MAX_SPELLINGS: usize = 8;

pub(super) async fn look_up(node: Arc<Node>, request: LookUp) -> Result<Vec<Sighting>, Failure> {
    let topic = find(&*latest(&node).await, &request.topic)?.clone();
    let (loader, shared) = (node.clone(), topic.clone());
    let ids = node.compute(move || ids(&loader, &shared, request.wanted)).await?;
    let (node, version) = (&node, topic.pipeline_version);
    let mut sightings = Vec::new();
    for id in ids {
        let look = |partition| async move {
            let Some(found) = node.ask_leader(partition, Find(id)).await? else { return Ok(None) };
            trace(node, version, partition, id, found).await.map(Some)
        };
        let looks: Vec<_> = topic.assignments().map(|(id, _)| id).map(look).collect();
        sightings.extend(try_join_all(looks).await.map_err(Failure::Failed)?.into_iter().flatten());
    }
    Ok(sightings)
}

/// What the windows would hold. It blocks.
fn ids(node: &Node, topic: &Topic, wanted: Wanted) -> Result<Vec<RecordId>, Failure> {
    let dedup = active_spec(topic).and_then(|spec| spec.dedup);
    let (Some(active), Some(_)) = (&topic.pipeline, &dedup) else {
        return Err(Failure::Invalid(format!("topic {:?} has no dedup stage", topic.name)));
    };
    let spec = PipelineSpec { dedup, ..PipelineSpec::default() };
    let pipeline = node.load_pipeline(&topic.name, &spec, Purpose::Trial);
    let pipeline = pipeline.map_err(|error| Failure::Failed(error.to_string()))?;
    let pipeline = pipeline.numbered(topic.pipeline_version, active.id_space);
    let body = match wanted {
        Wanted::Id(spellings) => {
            return Ok(spellings
                .iter()
                .take(MAX_SPELLINGS)
                .map(|id| pipeline.record_id(id))
                .collect());
        }
        Wanted::Record(body) => body,
    };
    let partition = PartitionId { topic: topic.id, index: Default::default() };
    let source = Source { partition, partitions: 1, base: Offset(0), dead_letter_partitions: &[] };
    let record =
        Body::parse(&body).map(|body| Record { offset_delta: 0, timestamp: node.now().wall, body });
    match pipeline.identify(record.as_slice(), source).ids[..] {
        [Some((_, id))] => Ok(vec![id]),
        _ => Err(Failure::Failed("the dedup plugin gives that record no id".to_owned())),
    }
}

/// Follows an id from the window to its record.
async fn trace(
    node: &Arc<Node>,
    version: PipelineVersion,
    window: PartitionId,
    id: RecordId,
    found: Found,
) -> Result<Sighting, String> {
    let (partition, offset) = match found.filled_from {
        None => (window, Some(found.offset)),
        Some(records) => (records.partition, search(node, version, records, id).await?),
    };
    let mut record_timestamp = None;
    if let Some(offset) = offset {
        let page = node.ask_leader(partition, Read(offset..offset + 1)).await?;
        let first = page.visit(|portion| {
            portion
                .records
                .first()
                .map_or(ControlFlow::Continue(()), |it| ControlFlow::Break(it.timestamp))
        });
        record_timestamp = first.map_err(|error| error.to_string())?;
    }
    let was_filled = found.filled_from.is_some();
    Ok(Sighting {
        partition: partition.index,
        offset,
        record_timestamp,
        admitted_at: found.at,
        was_filled,
    })
}

/// The first of these records that has the id.
async fn search(
    node: &Arc<Node>,
    version: PipelineVersion,
    Stretch { partition, mut from, end }: Stretch,
    wanted: RecordId,
) -> Result<Option<Offset>, String> {
    while from < end {
        let derived = node.ask_leader(partition, Derive { version, offsets: from..end }).await?;
        if let Some((offset, ..)) = derived.ids.iter().find(|(.., id)| *id == wanted) {
            return Ok(Some(*offset));
        }
        from = derived.next;
    }
    Ok(None)
}
