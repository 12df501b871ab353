//! Makes a node match the metadata, and publishes the result as its view.
//!
//! Opening a partition and compiling a pipeline are slow, so they run as jobs beside the loop, and
//! neither delays a change to anything else.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;
use weirlog_cluster::{Metadata, Topic};

use weirlog_records::{PartitionId, PipelineVersion, TopicId};

use super::repair::finish_repair;
use super::slot::{Job, Slot};
use super::{Node, TopicView, View, cores};
use crate::partition::Stages;
use crate::replica::{Replica, TopicThreads};

/// How long a pipeline that has failed to load is left alone.
const RETRY: Duration = Duration::from_secs(10);

struct Reconciler {
    node: Arc<Node>,
    topics: BTreeMap<TopicId, Tracked>,
    jobs: JoinSet<Finished>,
    /// The replicas that have been told of the image in hand.
    assigned: Vec<Arc<Replica>>,
}

struct Tracked {
    view: Arc<TopicView>,
    stages: Stages,
    slots: Vec<Slot>,
    threads: Arc<TopicThreads>,
    /// Whether a job has finished since `view` was made.
    is_stale: bool,
}

enum Finished {
    Slot(PartitionId, Slot),
    Loaded(TopicId, PipelineVersion, Stages),
}

pub(super) async fn run(node: Arc<Node>) {
    let mut metadata = node.quorum.watch();
    let mut reconciler = Reconciler {
        node: node.clone(),
        topics: BTreeMap::new(),
        jobs: JoinSet::new(),
        assigned: Vec::new(),
    };
    loop {
        tokio::select! {
            changed = metadata.changed() => if changed.is_err() { return },
            Some(Ok(finished)) = reconciler.jobs.join_next() => reconciler.absorb(finished),
            () = node.reconcile.notified() => reconciler.topics.values_mut().for_each(|topic| topic.is_stale = true),
        }
        while let Some(Ok(finished)) = reconciler.jobs.try_join_next() {
            reconciler.absorb(finished);
        }
        // Dropping takes in finished jobs, and a partition that one has recovered must not lead
        // under an image from before its new epoch.
        let mut image = metadata.borrow_and_update().clone();
        while reconciler.drop_deleted(&image).await {
            image = metadata.borrow_and_update().clone();
        }
        if image.brokers() != node.view().metadata.brokers() {
            reconciler.topics.values_mut().for_each(|topic| topic.is_stale = true);
        }
        let topics =
            image.topics().map(|topic| (topic.id, reconciler.follow(&image, topic))).collect();
        node.view.send_replace(Arc::new(View { metadata: image, topics }));
        // Only now can a follower's stream or the controller's reporter find a replica that is new.
        for replica in reconciler.assigned.drain(..) {
            replica.stir(&node);
        }
        node.report_soon();
    }
}

impl Reconciler {
    fn absorb(&mut self, finished: Finished) {
        match finished {
            Finished::Slot(id, slot) => {
                if let Some(tracked) = self.topics.get_mut(&id.topic) {
                    (tracked.slots[id.index.0 as usize], tracked.is_stale) = (slot, true);
                }
            }
            Finished::Loaded(id, version, stages) => {
                let Some(tracked) =
                    self.topics.get_mut(&id).filter(|t| t.view.topic.pipeline_version == version)
                else {
                    return;
                };
                if matches!(stages, Stages::Broken(_)) {
                    self.jobs.spawn(load(self.node.clone(), tracked.view.topic.clone(), RETRY));
                }
                (tracked.stages, tracked.is_stale) = (stages, true);
            }
        }
    }

    /// Closes the partitions of deleted topics, and frees their folders' names before any is reused.
    /// Says whether there were any.
    async fn drop_deleted(&mut self, metadata: &Arc<Metadata>) -> bool {
        let deleted: Vec<TopicId> =
            self.topics.keys().copied().filter(|id| metadata.was_deleted(*id)).collect();
        for id in &deleted {
            while self.topics[id].slots.iter().any(|slot| slot.is_busy) {
                match self.jobs.join_next().await {
                    Some(Ok(finished)) => self.absorb(finished),
                    _ => break,
                }
            }
            let Some(Tracked { view, slots, .. }) = self.topics.remove(id) else { continue };
            for ((id, _), slot) in view.topic.assignments().zip(slots) {
                if let Ok(replica) = &slot.replica {
                    replica.close().await;
                }
                let (node, name) = (self.node.clone(), format!("{}-{}", view.topic.name, id.index));
                let aside = self.node.on_disk(move || node.set_aside(&name, id)).await;
                let node = self.node.clone();
                self.node.spawn(async move {
                    if let Ok(replica) = slot.replica {
                        replica.release_window().await;
                    }
                    let remover = node.clone();
                    let remove = move || remover.remove(id).and(remover.remove_damaged(id));
                    if let Err(error) = aside.and(node.on_disk(remove).await) {
                        tracing::error!("a deleted partition stays until the next start: {error}");
                    }
                });
            }
        }
        if !deleted.is_empty() {
            self.topics.values_mut().for_each(|topic| topic.is_stale = true);
        }
        !deleted.is_empty()
    }

    /// Brings one topic's partitions in line with the metadata, and starts the jobs that they need.
    fn follow(&mut self, metadata: &Metadata, topic: &Arc<Topic>) -> Arc<TopicView> {
        let node = &self.node;
        let known = self.topics.remove(&topic.id);
        let stages = match &known {
            Some(known) if known.view.topic.pipeline_version == topic.pipeline_version => {
                known.stages.clone()
            }
            _ if topic.pipeline.is_none() => Stages::None,
            _ => node.prepared.take(topic).unwrap_or_else(|| {
                self.jobs.spawn(load(node.clone(), topic.clone(), Duration::ZERO));
                Stages::Loading
            }),
        };
        let mut plan = Arc::new(node.plan(metadata, topic, stages.clone()));
        let (mut slots, threads) = match known {
            None => (Vec::new(), Arc::new(TopicThreads::new(cores()))),
            Some(known) => {
                if known.view.plan.is_same(&plan) {
                    plan = known.view.plan.clone();
                    if !known.is_stale && Arc::ptr_eq(&known.view.topic, topic) {
                        return self.topics.entry(topic.id).or_insert(known).view.clone();
                    }
                }
                (known.slots, known.threads)
            }
        };

        slots.resize(topic.partitions.len(), Slot::default());
        for ((id, assignment), slot) in topic.assignments().zip(&mut slots) {
            if let Some(errand) = slot.errand(node.id, assignment) {
                let name = format!("{}-{}", topic.name, id.index);
                let job = Job {
                    node: node.clone(),
                    id,
                    name,
                    plan: plan.clone(),
                    threads: threads.clone(),
                };
                self.jobs.spawn(async move { Finished::Slot(id, job.run(errand).await) });
            } else if let Ok(replica) = &slot.replica {
                replica.partition.forget(|other| metadata.was_deleted(other.topic));
                replica.partition.assign(plan.clone(), assignment, metadata.brokers(), node.now());
                self.assigned.push(replica.clone());
                if slot.outgrows_damaged_copy(node.id, assignment) {
                    node.spawn(finish_repair(node.clone(), id));
                }
            }
        }

        let replicas = slots.iter().map(|slot| slot.replica.clone()).collect();
        let view = Arc::new(TopicView { topic: topic.clone(), plan, replicas });
        self.topics.insert(
            topic.id,
            Tracked { view: view.clone(), stages, slots, threads, is_stale: false },
        );
        view
    }
}

async fn load(node: Arc<Node>, topic: Arc<Topic>, delay: Duration) -> Finished {
    if !delay.is_zero() {
        sleep(delay).await;
    }
    let (id, version, loader) = (topic.id, topic.pipeline_version, node.clone());
    Finished::Loaded(id, version, node.compute(move || loader.load_stages(&topic)).await)
}
