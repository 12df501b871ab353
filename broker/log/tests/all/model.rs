//! Random operations, faults, kills and power cuts, against a list of the writes that succeeded.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use weirlog_log::disk::{Disk, MemoryDisk, Operation};
use weirlog_log::{Checkpoint, Log, Recovered, SyncJob, Trust};
use weirlog_records::Offset;

use crate::fixture::{DIR, History, files, open, sync, verify};

/// `WEIRLOG_TEST_SEEDS` asks for a longer run.
const SEEDS: u64 = 40;
const STEPS: usize = 200;

type Marks = BTreeSet<String>;

struct World {
    disk: MemoryDisk,
    history: History,
    /// The log has said that all below this is on disk.
    durable: Offset,
    /// The payloads of the writes below this are no longer needed.
    delivered: Offset,
    /// The states that recovery may give: the last written, and those tried since.
    states: Vec<Bytes>,
    job: Option<SyncJob>,
    checkpoint: Option<(Checkpoint, Bytes)>,
    /// The operations that have failed since the last opening, and whether each was on a file.
    failed: Arc<Mutex<Vec<(Operation, bool)>>>,
    marks: Marks,
}

impl World {
    fn mark(&mut self, happened: bool, name: &str) {
        self.marks.extend(happened.then(|| name.to_owned()));
    }

    /// Fails one of the next operations, and if `lasting` all after it, as if the process had stopped there.
    fn arm(&mut self, lasting: bool) {
        let first = 1 + self.history.dice.below(7);
        self.arm_at(first, lasting);
    }

    fn arm_at(&mut self, first: usize, lasting: bool) {
        let (mut count, failed) = (0, self.failed.clone());
        self.disk.fail_when(move |operation, path| {
            count += 1;
            let fails = count == first || lasting && count > first;
            failed.lock().unwrap().extend(fails.then(|| (operation, path.extension().is_some())));
            fails
        });
    }

    /// Does one thing, and says whether the log may stay open.
    fn act(&mut self, log: &mut Log) -> bool {
        match self.history.dice.below(12) {
            0..=5 => {
                let failed = self.history.append(log).is_err();
                self.mark(failed, "failed append");
            }
            6 | 7 => match self.job.take().map(SyncJob::run) {
                None => self.job = log.sync_job(),
                Some(Ok(end)) => {
                    self.mark(end.end < log.end(), "append during a sync");
                    log.synced_to(end);
                }
                Some(Err(_)) => return false,
            },
            8 => {
                log.commit(Offset(self.history.dice.below(log.end().0 as usize + 9) as i64));
                if self.history.dice.one_in(2) {
                    self.delivered = self.delivered.max(log.committed());
                }
            }
            9 | 10 => return self.advance_checkpoint(log),
            _ => self.history.check_reads(log, 3),
        }
        true
    }

    fn advance_checkpoint(&mut self, log: &mut Log) -> bool {
        let Some((checkpoint, state)) = self.checkpoint.take() else {
            let state =
                Bytes::from([log.end().0.to_le_bytes(), self.delivered.0.to_le_bytes()].concat());
            let undelivered =
                self.history.payloads(self.delivered).map(|(payload, _)| payload).collect();
            self.checkpoint = log
                .checkpoint(state.clone(), undelivered, Offset(0))
                .ok()
                .map(|checkpoint| (checkpoint, state));
            return true;
        };
        if self
            .job
            .take()
            .map(SyncJob::run)
            .transpose()
            .map(|end| end.map(|end| log.synced_to(end)))
            .is_err()
            || log.synced() < checkpoint.end() && sync(log).is_err()
        {
            return false;
        }
        log.commit(checkpoint.end());
        if checkpoint.write().is_err() {
            self.states.push(state);
            self.mark(true, "failed checkpoint");
            return true;
        }
        self.states = vec![state];
        let before = self.count(".outbox");
        // Few faults outlast the writing by chance.
        if self.history.dice.one_in(3) {
            self.arm_at(1, false);
        }
        let failed = log.checkpointed(&checkpoint).is_err();
        self.mark(failed, "failed release");
        self.mark(self.count(".outbox") < before, "payloads released");
        true
    }

    fn count(&self, ending: &str) -> usize {
        let names = self.disk.list(Path::new(DIR)).unwrap_or_default();
        names.iter().filter(|name| name.ends_with(ending)).count()
    }

    /// Opens the log after a kill or a power cut. More of either may interrupt that.
    fn recover(&mut self) -> Log {
        (self.job, self.checkpoint) = (None, None);
        let (mut lost_power, segments) = (false, self.count(".log"));
        let Recovered { log, state } = loop {
            let mut failed = std::mem::take(&mut *self.failed.lock().unwrap());
            self.marks.extend(failed.iter().map(|(operation, _)| format!("{operation:?} fault")));
            failed.retain(|fault| *fault == (Operation::Sync, true));
            if self.history.dice.one_in(2) {
                self.disk = self.disk.after_power_cut(|bound| self.history.dice.below(bound));
                lost_power = true;
                failed.clear();
            }
            let trust = if failed.is_empty() { Trust::Cache } else { Trust::Nothing };
            *self.failed.lock().unwrap() = failed;
            self.disk.fail_when(|_, _| false);
            if self.history.dice.one_in(3) {
                self.arm(true);
            }
            match open(&self.disk, trust) {
                Ok(recovered) => {
                    self.mark(trust == Trust::Nothing, "opened after a failed sync");
                    break recovered;
                }
                Err(error) => assert!(error.to_string().contains("injected"), "{error}"),
            }
            self.mark(true, "interrupted recovery");
        };
        self.disk.fail_when(|_, _| false);
        self.failed.lock().unwrap().clear();

        let least = if lost_power { self.durable } else { self.history.end() };
        assert!(log.end() >= least, "the log ends at {}, below {least}", log.end());
        self.mark(log.end() < self.history.end(), "writes lost");
        self.mark(
            self.durable < log.end() && log.end() < self.history.end(),
            "some unsynced writes kept",
        );
        self.mark(self.count(".log") < segments, "segment dropped");
        self.history.writes.retain(|write| write.entry.end() <= log.end());
        assert!(self.states.contains(&state));
        let number = |at: usize| {
            Offset(
                state
                    .get(at..at + 8)
                    .map_or(0, |bytes| i64::from_le_bytes(bytes.try_into().unwrap())),
            )
        };
        assert_eq!((log.committed(), log.synced()), (number(0), self.history.end()));
        (self.durable, self.delivered) = (log.end(), number(8));
        self.states = vec![state];
        self.history.epoch.0 += 1;
        self.check(&log);
        log
    }

    fn check(&mut self, log: &Log) {
        self.history.check_entries(log, Offset(0), usize::MAX);
        self.history.check_reads(log, 3);
        for (payload, bytes) in self.history.payloads(self.delivered) {
            assert_eq!(&log.payload(payload).unwrap(), bytes);
        }
    }
}

fn run(seed: u64) -> Marks {
    let mut history = History::new(seed, [2_000, 20_000, 1 << 20][seed as usize % 3]);
    history.roll.segment_ms = if history.dice.one_in(4) { 400 } else { i64::MAX };
    let journal_from = history.dice.below(STEPS);
    let (disk, durable, delivered, job, checkpoint, failed, marks) = Default::default();
    let states = vec![Bytes::new()];
    let mut world =
        World { disk, history, durable, delivered, states, job, checkpoint, failed, marks };
    let mut log = world.recover();
    for step in 0..STEPS {
        world.history.journaled = step >= journal_from;
        let stops = world.history.dice.one_in(16);
        if stops || world.history.dice.one_in(4) {
            let lasting = stops || world.history.dice.one_in(2);
            world.arm(lasting);
        }
        let is_usable = world.act(&mut log);
        world.disk.fail_when(|_, _| false);
        world.durable = log.synced();
        assert_eq!(log.end(), world.history.end());
        if stops || !is_usable {
            log = world.recover();
        }
    }
    world.check(&log);
    world.recover();

    // A sync that fails, or a power cut during a rebuild, may spoil an index and nothing else.
    let report = verify(&world.disk);
    assert!(
        report.damage.iter().all(|damage| damage.to_string().contains("the index is")),
        "{report:?}"
    );
    assert!(report.unfinished.is_none() && report.end == world.history.end(), "{report:?}");
    world.mark(world.count(".log") > 2, "rolls");
    world.mark(!files(&world.disk, ".journalindex").is_empty(), "journal index");
    world.marks
}

#[test]
fn synced_writes_survive_whole_and_what_survives_is_a_prefix() {
    let mut marks = Marks::new();
    let seeds = std::env::var("WEIRLOG_TEST_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        marks.extend(
            std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("seed {seed} fails")),
        );
    }
    let rare = [
        "Name fault",
        "Sync fault",
        "Truncate fault",
        "Write fault",
        "append during a sync",
        "failed append",
        "failed checkpoint",
        "failed release",
        "interrupted recovery",
        "journal index",
        "opened after a failed sync",
        "payloads released",
        "rolls",
        "segment dropped",
        "some unsynced writes kept",
        "writes lost",
    ];
    assert_eq!(marks, rare.map(str::to_owned).into());
}
