//! Tries records on a topic's pipeline and on a proposed one. Both are loaded afresh, so that the
//! plugins which judge real records see nothing of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustix::time::{ClockId, clock_gettime};
use weirlog_cluster::Topic;
use weirlog_pipeline::{Pipeline, PipelineSpec, Prospect, Source};
use weirlog_records::{Body, Offset, PartitionId, PartitionIndex, PipelineVersion, Record};

use super::apply::active_spec;
use super::versions::latest;
use super::{Failure, Trial, TrialReport, Verdicts};
use crate::node::{Node, Purpose};
use crate::peers::Knows;

/// About what a busy producer sends at once, so that a call's own cost is shared as it would be.
const BATCH_RECORDS: usize = 100;

/// One of the two pipelines.
struct Side {
    /// Which of a record's chosen partitions it gets.
    index: usize,
    spec: PipelineSpec,
    id_space: PipelineVersion,
    partitions: u32,
}

pub(super) async fn run(node: Arc<Node>, trial: Trial) -> Result<TrialReport, Failure> {
    let topic = latest(&node).await.topic(&trial.proposed.name).cloned();
    let count = trial.proposed.partitions.and_then(|count| u32::try_from(count).ok());
    let partitions =
        count.filter(|count| *count > 0).ok_or_else(|| invalid("a partition count"))?;
    let proposed = Side {
        index: 1,
        spec: trial.proposed.pipeline.clone().unwrap_or_default(),
        id_space: trial.id_space,
        partitions,
    };
    let active = Side {
        index: 0,
        spec: topic.as_deref().and_then(active_spec).unwrap_or_default(),
        id_space: topic
            .iter()
            .flat_map(|it| &it.pipeline)
            .next()
            .map(|it| it.id_space)
            .unwrap_or_default(),
        partitions: topic.as_ref().map_or(partitions, |topic| topic.partitions.len() as u32),
    };
    let (trial, topic) = (Arc::new(trial), topic.as_deref());
    Ok(TrialReport {
        active: active.judge(&node, topic, &trial).await?,
        proposed: proposed.judge(&node, topic, &trial).await?,
    })
}

fn invalid(what: &str) -> Failure {
    Failure::Invalid(format!("the trial lacks {what}"))
}

impl Side {
    async fn judge(
        self,
        node: &Arc<Node>,
        topic: Option<&Topic>,
        trial: &Arc<Trial>,
    ) -> Result<Verdicts, Failure> {
        let (loader, shared) = (node.clone(), trial.clone());
        let (pipeline, mut verdicts) =
            node.in_background(move || self.foresee(&loader, &shared)).await?;

        let mut asked = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (place, (prospect, _)) in verdicts.records.iter_mut().enumerate() {
            let Prospect::Stored { partition, id: Some(id) } = prospect else { continue };
            if !trial.records[place].is_stored {
                let (places, ids) = asked.entry(*partition).or_default();
                places.push(place);
                ids.push(*id);
            }
            *id = pipeline.unmasked(*id);
        }
        for (partition, _) in topic.iter().flat_map(|topic| topic.assignments()) {
            let Some((places, ids)) = asked.remove(&partition.index) else { continue };
            let known = node.ask_leader(partition, Knows(ids)).await.map_err(Failure::Failed)?;
            for (place, is_known) in places.into_iter().zip(known) {
                verdicts.records[place].1 = is_known;
            }
        }
        Ok(verdicts)
    }

    /// It blocks.
    fn foresee(&self, node: &Node, trial: &Trial) -> Result<(Pipeline, Verdicts), Failure> {
        let pipeline = node.load_pipeline(&trial.proposed.name, &self.spec, Purpose::Trial)?;
        let pipeline = pipeline.numbered(PipelineVersion(0), self.id_space);

        let mut sent = BTreeMap::<PartitionIndex, (Vec<_>, Vec<_>)>::new();
        for (place, tried) in trial.records.iter().enumerate() {
            let body = Body::parse(&tried.body).ok_or_else(|| invalid("well-formed records"))?;
            let index = tried.chosen[self.index].0.rem_euclid(self.partitions as i32);
            let (places, records) = sent.entry(PartitionIndex(index)).or_default();
            places.push(place);
            records.push(Record { offset_delta: 0, timestamp: tried.timestamp, body });
        }
        let mut judged = vec![(Prospect::Dropped, false); trial.records.len()];
        let (started_ns, mut base) = (thread_cpu_ns(), Offset((trial.serial as u32).into()));
        for (index, (places, records)) in sent {
            for (places, batch) in places.chunks(BATCH_RECORDS).zip(records.chunks(BATCH_RECORDS)) {
                let partition = PartitionId { topic: Default::default(), index };
                let source = Source {
                    partition,
                    partitions: self.partitions,
                    base,
                    dead_letter_partitions: &[],
                };
                for (place, prospect) in places.iter().zip(pipeline.foresee(batch, source)) {
                    judged[*place].0 = prospect;
                }
                base = base + batch.len() as i64;
            }
        }
        Ok((pipeline, Verdicts { records: judged, cpu_ns: thread_cpu_ns() - started_ns }))
    }
}

fn thread_cpu_ns() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
