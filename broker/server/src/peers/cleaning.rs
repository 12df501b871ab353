//! What nodes ask one another about retention and compaction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use weirlog_abi::Kind;
use weirlog_records::{NodeId, Offset, PartitionId, PartitionIndex, TopicId};
use weirlog_wire::peer::Lane;

use super::Question;
use crate::node::{Node, SIFTINGS, TopicView};
use crate::partition::{Amount, Trouble};
use crate::partition::{Haste, PartitionError, Rules};
use crate::replica::{COMMIT_WAIT, Replica, WaitError};

/// How long a follower gets to learn of what its leader or the metadata has already.
const CATCH_UP: Duration = Duration::from_secs(5);
/// How often a count or a pass that another change has overtaken is begun again.
const ATTEMPTS: usize = 5;
const RETRY: Duration = Duration::from_millis(200);

/// The offsets that groups have committed in these partitions. The answer names too the partitions of
/// the offsets topic that it speaks for.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Commits(pub BTreeSet<PartitionId>);

impl Question for Commits {
    const KIND: u16 = 20;
    const LANE: Lane = Lane::Delivery;
    type Answer = (Vec<PartitionId>, Vec<(PartitionId, String, Offset)>);

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Self::Answer, String> {
        let shards = node.groups().all().await.map_err(|error| format!("{error:?}"))?;
        let (view, mut read, mut commits) = (node.view(), Vec::new(), Vec::new());
        for shard in shards {
            let gathered = shard.read(|groups| {
                for (group, ..) in groups.list() {
                    for (key, committed) in groups.offsets(group) {
                        let topic = committed
                            .topic_id
                            .or_else(|| Some(view.metadata.topic(&key.topic)?.id));
                        let id = topic.map(|topic| PartitionId { topic, index: key.index });
                        let wanted = id.filter(|id| self.0.contains(id));
                        commits.extend(wanted.map(|id| (id, group.to_owned(), committed.offset)));
                    }
                }
            });
            read.extend(gathered.ok().map(|()| shard.id()));
        }
        Ok((read, commits))
    }
}

/// For each partition that a node holds or leads, an answer or why there is none.
pub(crate) type ByPartition<T> = BTreeMap<PartitionIndex, Result<T, String>>;

/// Works on some of a topic's replicas, once the node has acted on the metadata up to `revision`.
pub(super) async fn on_each<T, F>(
    node: Arc<Node>,
    (topic, revision): (TopicId, u64),
    chosen: fn(&TopicView) -> Vec<Arc<Replica>>,
    work: impl Fn(Arc<Node>, Arc<Replica>) -> F + Send + Sync + 'static,
) -> Result<ByPartition<T>, String>
where
    T: Send + 'static,
    F: Future<Output = Result<T, WaitError>> + Send + 'static,
{
    let name = node.quorum.metadata().topic_by_id(topic).map(|topic| topic.name.clone());
    let is_it = |other: &str| name.as_deref() == Some(other);
    if !node.catch_up_to(revision, Instant::now() + CATCH_UP, is_it).await {
        return Err("its node is behind with the topic's latest changes".to_owned());
    }
    let replicas = chosen(node.view().topic_by_id(topic).ok_or("the topic does not exist")?);
    let (on, work) = (node.clone(), Arc::new(work));
    let insist = move |replica: Arc<Replica>| {
        let (node, work) = (on.clone(), work.clone());
        async move {
            let mut outcome = work(node.clone(), replica.clone()).await;
            for _ in 1..ATTEMPTS {
                if matches!(outcome, Err(WaitError::Partition(PartitionError::Busy(_)))) {
                    sleep(RETRY).await;
                    outcome = work(node.clone(), replica.clone()).await;
                }
            }
            (replica.partition.id().index, outcome.map_err(|error| error.to_string()))
        }
    };
    let tasks: Vec<_> = replicas.into_iter().map(insist).collect();
    node.see_through(stream::iter(tasks).buffer_unordered(SIFTINGS).collect()).await
}

/// Count what each replica holds below an offset, when it has carried out every removal up to a sieve.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stocktake {
    pub topic: (TopicId, u64),
    /// For each partition, the offset to count up to, where a new segment also begins.
    pub ends: BTreeMap<PartitionIndex, Offset>,
    /// For each partition, the end of its leader's sieves. With none, it counts what there is now.
    pub sieves: Option<BTreeMap<PartitionIndex, Offset>>,
}

impl Question for Stocktake {
    const KIND: u16 = 21;
    const LANE: Lane = Lane::Delivery;
    /// The log's start, and what it holds from there.
    type Answer = ByPartition<(Offset, Amount)>;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Self::Answer, String> {
        let Stocktake { topic, ends, sieves } = self;
        let take = move |node, replica: Arc<Replica>| {
            let at = |all: &BTreeMap<_, _>| {
                all.get(&replica.partition.id().index).copied().unwrap_or_default()
            };
            let (end, sieves_end) = (at(&ends), sieves.as_ref().map(at));
            take_stock(node, replica, end, sieves_end)
        };
        on_each(node, topic, |topic| topic.held().collect(), take).await
    }
}

async fn take_stock(
    node: Arc<Node>,
    replica: Arc<Replica>,
    end: Offset,
    sieves_end: Option<Offset>,
) -> Result<(Offset, Amount), WaitError> {
    let has_all =
        replica.wait(Instant::now() + CATCH_UP, |it| Ok(it.status()?.reserved_end >= end));
    has_all.await.map_err(|_| PartitionError::Unavailable("it is behind its leader".to_owned()))?;
    replica.partition.seal_below(end)?;
    if let Some(sieves_end) = sieves_end {
        replica.compact_fully(&node, sieves_end).await?;
        // This is what removes old segments, and the copies of delivered records.
        replica.checkpoint(&node, COMMIT_WAIT).await?;
    }
    let count = move || {
        let start = replica.partition.start()?;
        Ok((start, replica.partition.amount(start..end)?))
    };
    node.on_disk(count).await
}

/// Run retention and compaction now, on each of the topic's partitions that the node leads.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct CleanNow(pub (TopicId, u64), pub Haste);

/// What a leader has done on request.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Swept {
    pub sieves_end: Offset,
    /// If the compaction stage ran, the offset below which it judged every record.
    pub judged_end: Option<Offset>,
    pub troubles: Vec<Trouble>,
}

impl Question for CleanNow {
    const KIND: u16 = 22;
    const LANE: Lane = Lane::Delivery;
    type Answer = ByPartition<Swept>;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Self::Answer, String> {
        let CleanNow(topic, haste) = self;
        let clean = move |node, replica| clean_now(node, replica, haste);
        on_each(node, topic, |topic| topic.led().collect(), clean).await
    }
}

async fn clean_now(
    node: Arc<Node>,
    replica: Arc<Replica>,
    haste: Haste,
) -> Result<Swept, WaitError> {
    let (partition, id) = (&replica.partition, replica.partition.id());
    let cleaners =
        node.view().topic_by_id(id.topic).ok_or(PartitionError::NotLeader)?.plan.cleaners;
    let mut troubles = Vec::new();
    if cleaners.retention {
        // Hours may have passed on the partitions before this one, so each has a census of its own.
        let groups = node.census([id].into()).await.of(id);
        match replica.retain(&node, groups, haste).await {
            Ok(Some(choice)) => replica.choose(&node, choice).await?,
            Ok(None) => {}
            Err(error) => troubles.push(Trouble::of(Kind::Retention, &error).ok_or(error)?),
        }
    }
    replica.compact_fully(&node, Offset(0)).await?;
    if let Some(choice) =
        partition.next_cleaning(Rules { retention: true, compaction: true, haste }, node.now())
    {
        replica.choose(&node, choice).await?;
    }
    let judged_end = match replica.sift(&node, haste).await {
        Ok(judged) => judged.map(|judged| {
            troubles.extend(judged.remark);
            judged.end
        }),
        Err(error) => {
            troubles.push(Trouble::of(Kind::Compaction, &error).ok_or(error)?);
            None
        }
    };
    Ok(Swept { sieves_end: partition.sieves_end()?, judged_end, troubles })
}
