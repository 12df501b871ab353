//! Tries retention and compaction stages on the partitions that a node leads, and removes nothing.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_abi::Kind;
use weirlog_pipeline::{Cleaner, Pipeline, PipelineSpec};
use weirlog_records::{NodeId, Offset, TopicId};
use weirlog_wire::peer::Lane;

use super::Question;
use super::cleaning::{ByPartition, on_each};
use crate::admin::{Forecast, Outlook, Sample};
use crate::node::{Node, Positions, Purpose};
use crate::partition::{Partition, PartitionError, Reads};
use crate::replica::{Replica, WaitError};

const SAMPLES: usize = 3;
const SAMPLE_BYTES: usize = 800;

/// What these stages would remove from the topic.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Foresee(pub (TopicId, u64), pub String, pub PipelineSpec);

impl Question for Foresee {
    const KIND: u16 = 23;
    const LANE: Lane = Lane::Delivery;
    type Answer = ByPartition<Forecast>;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Self::Answer, String> {
        let Foresee(topic, name, spec) = self;
        let loader = node.clone();
        let load = move || loader.load_pipeline(&name, &spec, Purpose::Trial);
        let pipeline = Arc::new(node.compute(load).await.map_err(|error| error.to_string())?);
        let census = node.census_of(topic.0).await;
        let each = move |node, replica: Arc<Replica>| {
            let groups = census.of(replica.partition.id());
            foresee(node, replica, pipeline.clone(), groups)
        };
        on_each(node, topic, |topic| topic.led().collect(), each).await
    }
}

async fn foresee(
    node: Arc<Node>,
    replica: Arc<Replica>,
    pipeline: Arc<Pipeline>,
    groups: Result<Positions, String>,
) -> Result<Forecast, WaitError> {
    let (now, pace) = (node.now(), node.pace());
    let secret = node.view().metadata.identity().id_key;
    let work = move || {
        let partition = &replica.partition;
        let mut offsets = partition.bounds(Reads::Committed, None, now)?;
        let mut forecast =
            Forecast { held: partition.amount(offsets.clone())?, ..Forecast::default() };
        if let Some(cleaner) = pipeline.cleaner(Kind::Retention) {
            let mut start = offsets.start;
            let outlook = outlook(cleaner, forecast.held.records, |cleaner| {
                let groups = groups.map_err(PartitionError::StageHeld)?;
                start = partition.find_start(cleaner, &groups.as_shown(), now)?;
                let going = partition.amount(offsets.start..start)?;
                Ok(Outlook {
                    going,
                    samples: samples(partition, offsets.start..start)?,
                    remark: None,
                })
            })?;
            // Any remark here is that nothing would go.
            if outlook.remark.is_none() {
                offsets.start = start;
            }
            forecast.retention = Some(outlook);
        }
        if let Some(cleaner) = pipeline.cleaner(Kind::Compaction) {
            let left = partition.amount(offsets.clone())?.records;
            forecast.compaction = Some(outlook(cleaner, left, |cleaner| {
                let found = partition.find_losers(cleaner, offsets, Offset(0), &secret, pace)?;
                let each =
                    found.samples.iter().map(|offset| samples(partition, *offset..*offset + 1));
                let samples = each.collect::<Result<Vec<_>, _>>()?.concat();
                Ok(Outlook { going: found.going, samples, remark: found.remark() })
            })?);
        }
        Ok(forecast)
    };
    node.rank(work).await
}

/// What a stage would remove of `held` records. Its cap hides nothing here, and becomes a remark.
fn outlook(
    cleaner: &Cleaner,
    held: u64,
    find: impl FnOnce(&Cleaner) -> Result<Outlook, PartitionError>,
) -> Result<Outlook, PartitionError> {
    let mut outlook = match find(&cleaner.capped(false)) {
        Err(PartitionError::StageFault(why) | PartitionError::StageHeld(why)) => Outlook {
            remark: Some(format!("nothing would be deleted: {why}")),
            ..Outlook::default()
        },
        found => found?,
    };
    if let Some(cap) = cleaner.max_delete.filter(|cap| !cap.allows(outlook.going.records, held)) {
        outlook.remark =
            Some(format!("that is over max_delete, which is {cap}, so nothing would be deleted"));
    }
    Ok(outlook)
}

/// The first few records at these offsets.
fn samples(partition: &Partition, offsets: Range<Offset>) -> Result<Vec<Sample>, PartitionError> {
    let text = |bytes: &[u8]| {
        String::from_utf8_lossy(&bytes[..bytes.len().min(SAMPLE_BYTES)]).into_owned()
    };
    let mut samples = Vec::new();
    partition.page(offsets)?.visit(|portion| {
        let wanted = portion.records.iter().take(SAMPLES - samples.len());
        samples.extend(wanted.map(|record| Sample {
            offset: portion.offset_of(record),
            key: record.body.key.map(text),
            value: record.body.value.map(text),
        }));
        if samples.len() < SAMPLES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(samples)
}
