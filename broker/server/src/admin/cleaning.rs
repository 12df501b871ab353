//! Cleans a topic on request, or foresees what stages would remove from it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use weirlog_abi::Kind;
use weirlog_cluster::Topic;
use weirlog_pipeline::PipelineSpec;
use weirlog_records::{NodeId, Offset, PartitionIndex};

use super::rights::censor;
use super::{Amount, Clean, Cleaned, Failure, Forecast, Preview, Removal, Trouble, find};
use crate::access::Caller;
use crate::node::Node;
use crate::partition::Haste;
use crate::peers::{Bounds, ByPartition, CleanNow, Foresee, Question, Settle, Stocktake, Swept};

/// A throttled pass over a large log takes hours. A node that dies is fenced, which ends the wait.
const PASS_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// What each live node has answered.
struct Answers<T>(BTreeMap<NodeId, Result<ByPartition<T>, String>>);

impl<T: Clone> Answers<T> {
    async fn gather<Q: Question<Answer = ByPartition<T>> + Clone>(
        node: &Arc<Node>,
        question: Q,
    ) -> Self {
        let answers = node.ask_all(question, PASS_TIMEOUT).await.into_iter();
        Answers(
            answers.map(|(id, answer)| (id, answer.map_err(|error| error.to_string()))).collect(),
        )
    }

    fn of_replica(&self, node: NodeId, index: PartitionIndex) -> Result<T, String> {
        let answer = self.0.get(&node).ok_or("it is down or cannot be reached")?.as_ref()?;
        answer.get(&index).ok_or("its replica is not open")?.clone()
    }

    /// The answer of whichever node led the partition when it was asked.
    fn of_leader(&self, topic: &Topic, index: PartitionIndex) -> Result<T, String> {
        let mut answers = self.0.values().flatten().filter_map(|answer| answer.get(&index));
        let first = answers.clone().next();
        answers.find(|answer| answer.is_ok()).or(first).cloned().unwrap_or_else(|| {
            let leader = topic.partitions[index.0 as usize].leader;
            let failure = leader.and_then(|leader| self.0.get(&leader)?.as_ref().err());
            Err(failure.map_or("it has no leader that answers", String::as_str).to_owned())
        })
    }
}

pub(super) async fn clean(caller: Arc<Caller>, request: Clean) -> Result<Vec<Cleaned>, Failure> {
    let force = if request.force { " by force" } else { "" };
    let change = caller.change(format!("clean topic {:?}{force}", request.topic));
    let mut cleaned = change.settle(sweep(&caller.node, &request).await)?;
    for troubles in cleaned.iter_mut().flat_map(|partition| &mut partition.troubles) {
        censor(&caller, &request.topic, troubles);
    }
    Ok(cleaned)
}

async fn sweep(node: &Arc<Node>, request: &Clean) -> Result<Vec<Cleaned>, Failure> {
    let metadata = node.current_metadata().await?;
    let topic = find(&metadata, &request.topic)?;
    let end = async |id| {
        // If records on their way cannot be delivered, the segments before them are still cleaned.
        let _ = node.ask_leader_once(id, Settle::All).await;
        Some((id.index, node.ask_leader(id, Bounds::STABLE).await.ok()?.end))
    };
    let ids: Vec<_> = topic.assignments().map(|(id, _)| id).collect();
    let ends = join_all(ids.into_iter().map(end)).await.into_iter().flatten().collect();
    let as_of_now =
        async || Ok::<_, Failure>((topic.id, node.current_metadata().await?.revision()));

    let stocktake = Stocktake { topic: as_of_now().await?, ends, sieves: None };
    let before = Answers::gather(node, stocktake.clone()).await;
    let haste = if request.force { Haste::Forced } else { Haste::Now };
    let led = Answers::gather(node, CleanNow(as_of_now().await?, haste)).await;
    let indexes = || topic.assignments().map(|(id, _)| id.index);
    let sieves = indexes()
        .filter_map(|index| Some((index, led.of_leader(topic, index).ok()?.sieves_end)))
        .collect();
    let stocktake = Stocktake { topic: as_of_now().await?, sieves: Some(sieves), ..stocktake };
    let ends = stocktake.ends.clone();
    let after = Answers::gather(node, stocktake).await;

    let removal = |replica, index| {
        let ((start_offset, kept), (_, held)) =
            (after.of_replica(replica, index)?, before.of_replica(replica, index)?);
        if !ends.contains_key(&index) {
            return Err("its partition had no leader".to_owned());
        }
        let (records, bytes) =
            (held.records.saturating_sub(kept.records), held.bytes.saturating_sub(kept.bytes));
        Ok(Removal { removed: Amount { records, bytes }, kept, start_offset })
    };
    let cleaned = topic.assignments().map(|(id, held)| Cleaned {
        index: id.index,
        troubles: led.of_leader(topic, id.index).map(|it| troubles(it, ends.get(&id.index))),
        replicas: held.replicas.iter().map(|node| (*node, removal(*node, id.index))).collect(),
    });
    Ok(cleaned.collect())
}

/// What went wrong in a partition whose records reached to `end` when the cleaning began.
fn troubles(Swept { judged_end, mut troubles, .. }: Swept, end: Option<&Offset>) -> Vec<Trouble> {
    if let Some(from) = judged_end.filter(|from| Some(from) < end) {
        let text = format!(
            "the records from offset {from} on were not judged: their first segment is younger than min.compaction.lag.ms, or holds a record that is not yet delivered"
        );
        troubles.push(Trouble::remark(Kind::Compaction, text));
    }
    troubles
}

pub(super) async fn preview(
    node: Arc<Node>,
    request: Preview,
) -> Result<Vec<Result<Forecast, String>>, Failure> {
    let metadata = node.current_metadata().await?;
    let topic = find(&metadata, &request.topic)?;
    let PipelineSpec { retention, compaction, .. } = request.pipeline;
    let stages = PipelineSpec { retention, compaction, ..PipelineSpec::default() };
    let question = Foresee((topic.id, metadata.revision()), request.topic, stages);
    let answers = Answers::gather(&node, question).await;
    Ok(topic.assignments().map(|(id, _)| answers.of_leader(topic, id.index)).collect())
}
