//! A node's life, in the server's order: it registers, sweeps its folders, opens its partitions,
//! follows the metadata, and reports a replica that failed before it opens that again.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use weirlog_cluster::settings::{Settings, TopicConfig};
use weirlog_cluster::{
    Command, Endpoint, Identity, Liveness, Metadata, Outcome, Registration, Status, Topic,
};
use weirlog_dedup::IdStore;
use weirlog_records::{BrokerEpoch, NodeId, PartitionId, Timestamp, TopicId};
use weirlog_server::partition::{Now, Partition, Plan, Stages, Storage};

use crate::disk::Disk;
use crate::events::Life;
use crate::replica::Replica;
use crate::{Mark, Sim, short, workload};

const LOGS: &str = "/logs";
const TICK_MS: u64 = 250;
const RETRY_MS: u64 = 200;

/// What outlives a process.
#[derive(Default)]
pub(crate) struct Node {
    pub disk: Disk,
    /// Counts the disks that it has had.
    pub storage: u64,
    pub clean_stop: Option<BrokerEpoch>,
    /// Whether it may have lost writes, and is not yet back in every ISR.
    pub is_lossy: bool,
    pub process: Option<Process>,
}

pub(crate) struct Process {
    pub life: Life,
    pub paused_until_ms: u64,
    pub holds_syncs: bool,
    pub liveness: Liveness,
    /// The last image that it has, and the last that it has acted on.
    pub learned: usize,
    pub view: Rc<Metadata>,
    pub epoch: Option<BrokerEpoch>,
    pub has_recovered: bool,
    started_ms: u64,
    wall_ms_at_start: i64,
    storage: Storage,
    plans: BTreeMap<TopicId, Arc<Plan>>,
    slots: BTreeMap<PartitionId, Slot>,
}

#[derive(Default)]
struct Slot {
    replica: Option<Rc<Replica>>,
    is_busy: bool,
    is_offline: bool,
    owes_notice: bool,
}

impl Process {
    pub fn replica(&self, id: PartitionId) -> Option<Rc<Replica>> {
        self.slots.get(&id)?.replica.clone()
    }

    pub fn replicas(&self) -> Vec<Rc<Replica>> {
        self.slots.values().filter_map(|slot| slot.replica.clone()).collect()
    }

    /// Whether every partition that it should hold is open and working.
    pub fn is_sound(&self) -> bool {
        let works = |replica: &Rc<Replica>| !replica.has_failed.get();
        self.has_recovered
            && self.slots.values().all(|slot| slot.replica.as_ref().is_some_and(works))
    }
}

pub(crate) fn folder(id: PartitionId) -> PathBuf {
    Path::new(LOGS).join(short(id))
}

fn remove(storage: &Storage, id: PartitionId) -> Result<(), Box<dyn Error>> {
    let aside = folder(id).with_extension("deleted");
    match storage.disk.rename(&folder(id), &aside) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {}
        outcome => outcome?,
    }
    storage.disk.sync_dir(Path::new(LOGS))?;
    storage.disk.remove_dir(&aside)?;
    Ok(storage.ids.remove(id)?)
}

impl Sim {
    /// Starts a node, unless it is running.
    pub fn start(&mut self, node: NodeId) {
        if self.process(node).is_some() {
            return;
        }
        let limits = self.limits;
        let options = weirlog_dedup::Options { memory_budget_bytes: limits.dedup_memory_bytes };
        let disk = &self.node(node).disk;
        disk.fail_nothing();
        let ids = IdStore::with_backend(disk.ids.clone(), options).expect("the id store opens");
        let storage = Storage::new(node, limits, Arc::new(disk.logs.clone()), ids);
        let life = Life { node, incarnation: self.random.draw() };
        self.node(node).process = Some(Process {
            life,
            paused_until_ms: 0,
            holds_syncs: false,
            liveness: Liveness::default(),
            learned: 0,
            view: Rc::default(),
            epoch: None,
            has_recovered: false,
            started_ms: self.now_ms,
            wall_ms_at_start: (workload::EPOCH_MS + self.now_ms + self.random.below(5000)) as i64,
            storage,
            plans: BTreeMap::new(),
            slots: BTreeMap::new(),
        });
        self.note(format_args!("node {node} starts"));
        self.register(life);
    }

    /// Ends a node's process at once. What it has written stays in the page cache.
    pub fn kill(&mut self, node: NodeId) {
        let Some(process) = self.node(node).process.take() else { return };
        self.note(format_args!("node {node} ends"));
        self.node(node).disk.disconnect();
        process.replicas().iter().for_each(|replica| replica.close());
    }

    /// Has a node hand over its leaderships, put everything on disk, and exit.
    pub(crate) fn stop(&mut self, node: NodeId, then: impl FnOnce(&mut Sim) + 'static) {
        let Some(&Process { life, epoch: Some(epoch), .. }) = self.process(node) else { return };
        let command = Command::SetStatus { node, epoch, status: Status::Stopped };
        self.propose(life, command, move |sim, _| {
            sim.soon(life, move |sim| {
                sim.running(node)
                    .replicas()
                    .iter()
                    .for_each(|replica| sim.last_checkpoint(replica));
                if sim.running(node).is_sound() {
                    sim.node(node).clean_stop = Some(epoch);
                    sim.mark(Mark::CleanStop);
                }
                sim.kill(node);
                then(sim);
            });
        });
    }

    pub(crate) fn node(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node.0 as usize]
    }

    pub(crate) fn process(&self, node: NodeId) -> Option<&Process> {
        self.nodes[node.0 as usize].process.as_ref()
    }

    /// The process in which the current event runs.
    pub(crate) fn running(&mut self, node: NodeId) -> &mut Process {
        self.node(node).process.as_mut().expect("events die with their process")
    }

    pub(crate) fn now(&self, node: NodeId) -> Now {
        let process = self.process(node).expect("events die with their process");
        let monotonic_ms = self.now_ms - process.started_ms;
        Now { wall: Timestamp(process.wall_ms_at_start + monotonic_ms as i64), monotonic_ms }
    }

    fn register(&mut self, life: Life) {
        let Node { storage, clean_stop, .. } = *self.node(life.node);
        let registration = Registration {
            node: life.node,
            endpoint: Endpoint::default(),
            incarnation: life.incarnation,
            storage,
            stopped_cleanly: clean_stop,
            identity: Identity::default(),
        };
        self.propose(life, Command::Register(registration), move |sim, outcome| {
            let Some(Outcome::Registered(epoch)) = outcome else {
                return sim.after(RETRY_MS, life, move |sim| sim.register(life));
            };
            sim.running(life.node).epoch = Some(epoch);
            let image = sim.learned(life);
            for (id, _) in
                image.assignments().filter(|(_, held)| !held.replicas.contains(&life.node))
            {
                sim.remove_replica(life, id);
            }
            sim.reconcile(life);
            sim.tick(life, 0);
        });
    }

    fn learned(&mut self, life: Life) -> Rc<Metadata> {
        let index = self.running(life.node).learned;
        self.quorum.images[index].clone()
    }

    fn tick(&mut self, life: Life, round: u64) {
        self.after(TICK_MS, life, move |sim| sim.tick(life, round + 1));
        for replica in self.running(life.node).replicas() {
            if round.is_multiple_of(self.limits.fsync_interval_ms / TICK_MS) {
                self.flush(&replica);
            }
            self.tend(&replica);
        }
        self.report(life);
    }

    /// Tells the controller which ISRs the node wants, and where its logs end.
    pub(crate) fn report(&mut self, life: Life) {
        let (node, now) = (life.node, self.now(life.node));
        let process = self.running(node);
        let (Some(epoch), replicas) = (process.epoch, process.replicas()) else { return };
        let changes: Vec<_> = replicas.iter().filter_map(|r| r.partition.isr_change(now)).collect();
        let logs: Vec<_> = replicas.iter().filter_map(|r| r.partition.log_report()).collect();
        if !changes.is_empty() {
            self.propose(life, Command::ChangeIsr(changes), |_, _| {});
        }
        if !logs.is_empty() {
            self.propose(life, Command::ReportLogs { node, epoch, logs }, |_, _| {});
        }
    }

    /// Makes a node match the metadata that it has learned.
    pub(crate) fn reconcile(&mut self, life: Life) {
        if self.running(life.node).epoch.is_none() {
            return;
        }
        let (image, now) = (self.learned(life), self.now(life.node));
        for topic in image.topics() {
            let plan = self.plan(life, &image, topic);
            for (id, assignment) in topic.assignments() {
                self.staff(life, id, assignment.replicas.contains(&life.node));
                if let Some(replica) = self.running(life.node).replica(id) {
                    replica.partition.assign(plan.clone(), assignment, image.brokers(), now);
                }
            }
        }
        let process = self.running(life.node);
        process.view = image;
        process.has_recovered |=
            process.slots.values().all(|slot| slot.is_offline || !slot.is_busy);
        for replica in process.replicas() {
            self.stir(&replica);
            self.keep_fetching(&replica);
        }
    }

    fn plan(&mut self, life: Life, image: &Metadata, topic: &Topic) -> Arc<Plan> {
        let (id, version) = (topic.id, topic.pipeline_version);
        if let Some(plan) = self.running(life.node).plans.get(&id).filter(|p| p.version == version)
        {
            return plan.clone();
        }
        let last_partition = |id: &TopicId| Some(image.topic_by_id(*id)?.assignments().last()?.0);
        let dead_letters = topic.pipeline.iter().flat_map(|pipeline| &pipeline.dead_letter_topics);
        let dead_letter_topics: Vec<_> = dead_letters.filter_map(last_partition).collect();
        let config =
            TopicConfig::resolve(&topic.settings, &Settings::new(), topic.replication_factor);
        let partitions = topic.partitions.len() as u32;
        let cleaners = topic.pipeline.as_ref().map(|it| it.cleaners).unwrap_or_default();
        let with = move |stages| {
            let dead_letter_topics = dead_letter_topics.clone();
            Arc::new(Plan {
                config,
                partitions,
                is_internal: false,
                version,
                stages,
                cleaners,
                dead_letter_topics,
            })
        };
        let plan = with(if topic.pipeline.is_some() { Stages::Loading } else { Stages::None });
        self.running(life.node).plans.insert(id, plan.clone());
        if topic.pipeline.is_some() {
            self.soon(life, move |sim| {
                let pipeline = workload::pipeline(version, sim.options.window_ms);
                let plans = &mut sim.running(life.node).plans;
                if plans[&id].version == version {
                    plans.insert(id, with(Stages::Ready(Arc::new(pipeline))));
                    sim.reconcile(life);
                }
            });
        }
        plan
    }

    /// Starts the job that leaves a slot with a working replica if it `is_wanted`, and with none if not.
    fn staff(&mut self, life: Life, id: PartitionId, is_wanted: bool) {
        let slots = &mut self.running(life.node).slots;
        if !is_wanted && !slots.contains_key(&id) {
            return;
        }
        let slot = slots.entry(id).or_default();
        let works = slot.replica.as_ref().is_some_and(|replica| !replica.has_failed.get());
        if slot.is_busy || is_wanted && works {
            return;
        }
        if let Some(replica) = slot.replica.take() {
            replica.close();
            (slot.is_offline, slot.owes_notice) = (true, true);
        }
        slot.is_busy = true;
        if !is_wanted {
            self.soon(life, move |sim| {
                sim.remove_replica(life, id);
                sim.running(life.node).slots.remove(&id);
                sim.reconcile(life);
            });
        } else if slot.owes_notice {
            let notice = Command::ReplicaFailed { node: life.node, partition: id };
            self.propose(life, notice, move |sim, outcome| match outcome {
                Some(_) => sim.open(life, id),
                None => sim.free_slot(life, id, RETRY_MS, None),
            });
        } else {
            self.soon(life, move |sim| sim.open(life, id));
        }
    }

    fn open(&mut self, life: Life, id: PartitionId) {
        let now = self.now(life.node);
        let process = self.running(life.node);
        let (storage, plan) = (&process.storage, process.plans[&id.topic].clone());
        let slot = process.slots.entry(id).or_default();
        slot.owes_notice = false;
        match Partition::open(storage, &folder(id), id, plan, now) {
            Ok((partition, pen)) => {
                let replica = Replica::new(life, partition, pen, storage.ids.clone());
                let end = replica.end();
                self.note(format_args!("node {} opens {} at {end:?}", life.node, short(id)));
                self.free_slot(life, id, 0, Some(replica));
            }
            Err(error) => {
                slot.owes_notice = !std::mem::replace(&mut slot.is_offline, true);
                self.note(format_args!("node {} cannot open {}: {error}", life.node, short(id)));
                self.free_slot(life, id, RETRY_MS, None);
            }
        }
    }

    fn free_slot(&mut self, life: Life, id: PartitionId, delay_ms: u64, opened: Option<Replica>) {
        self.after(delay_ms, life, move |sim| {
            let slot = sim.running(life.node).slots.entry(id).or_default();
            slot.is_busy = false;
            if let Some(replica) = opened {
                *slot = Slot { replica: Some(Rc::new(replica)), ..Slot::default() };
            }
            sim.reconcile(life);
        });
    }

    fn remove_replica(&mut self, life: Life, id: PartitionId) {
        if let Err(error) = remove(&self.running(life.node).storage, id) {
            self.note(format_args!("node {} cannot remove {}: {error}", life.node, short(id)));
        }
    }
}
