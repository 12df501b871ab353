//! Counts what each topic's stages do on this node, through all their versions.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weirlog_abi::host::{Call, Log, Record, Retention, Verdict, Verdicts};
use weirlog_abi::{Fields, Kind};
use weirlog_pipeline::{Policy, stage_name};

/// A retention stage gives one verdict a pass, and the others one a record.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct StageCounts {
    pub accepted: u64,
    pub dropped: u64,
    pub rejected: u64,
    pub faults: u64,
    pub time: Duration,
    pub fuel: u64,
}

impl AddAssign for StageCounts {
    fn add_assign(&mut self, more: StageCounts) {
        self.accepted += more.accepted;
        self.dropped += more.dropped;
        self.rejected += more.rejected;
        self.faults += more.faults;
        self.time += more.time;
        self.fuel = self.fuel.saturating_add(more.fuel);
    }
}

type Meter = Arc<Mutex<StageCounts>>;

/// By topic and stage.
#[derive(Default)]
pub(crate) struct StageMeters(Mutex<BTreeMap<(String, &'static str), Meter>>);

impl StageMeters {
    /// The same policy, counted.
    pub fn attach(&self, topic: &str, kind: Kind, policy: Arc<dyn Policy>) -> Arc<dyn Policy> {
        let meter = self.0.lock().entry((topic.to_owned(), stage_name(kind))).or_default().clone();
        Arc::new(Metered { policy, meter })
    }

    /// Forgets the stages that are no longer loaded, unless their topic `exists`.
    pub fn retain(&self, exists: impl Fn(&str) -> bool) {
        self.0.lock().retain(|(topic, _), meter| Arc::strong_count(meter) > 1 || exists(topic));
    }

    /// Each topic and stage, with its counts.
    pub fn read(&self) -> Vec<(String, &'static str, StageCounts)> {
        let all = self.0.lock();
        all.iter().map(|((topic, stage), meter)| (topic.clone(), *stage, *meter.lock())).collect()
    }
}

struct Metered {
    policy: Arc<dyn Policy>,
    meter: Meter,
}

impl Metered {
    fn cost_since(&self, started: Instant) -> StageCounts {
        StageCounts { time: started.elapsed(), fuel: self.policy.take_fuel(), ..Default::default() }
    }
}

impl Policy for Metered {
    fn fields(&self) -> Fields {
        self.policy.fields()
    }

    fn call(&self, call: Call<'_>, records: &[Record<'_>], out: &mut Verdicts) {
        let started = Instant::now();
        self.policy.call(call, records, out);
        let mut counts = self.cost_since(started);
        for verdict in out.iter() {
            match verdict {
                Verdict::Fault(_) => counts.faults += 1,
                // These records have had their verdicts.
                _ if matches!(call, Call::Route { .. }) => {}
                Verdict::Drop => counts.dropped += 1,
                Verdict::Reject(_) => counts.rejected += 1,
                _ => counts.accepted += 1,
            }
        }
        *self.meter.lock() += counts;
    }

    fn retain(&self, log: &Log<'_>) -> Retention {
        let started = Instant::now();
        let answer = self.policy.retain(log);
        let mut counts = self.cost_since(started);
        match answer {
            Retention::Start(_) => counts.accepted = 1,
            Retention::Reject(_) => counts.rejected = 1,
            Retention::Fault(_) => counts.faults = 1,
        }
        *self.meter.lock() += counts;
        answer
    }
}
