//! Random histories, with I/O errors and crashes, give the same answers as a plain list of ids.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use weirlog_dedup::{IdStore, IdWindow, Sighting};
use weirlog_records::{Offset, Position, RecordId, Timestamp, WindowTime};

use crate::support::{TestDisk, id, partition, position};

const PARTITIONS: usize = 2;
const IDS: u16 = 1500;
/// So small that redb caches next to nothing, and reads meet the injected errors.
const BUDGET_BYTES: u64 = 64 << 10;

/// A fingerprint comes from the exclusive or of an id's halves. Two thirds of these ids share theirs
/// with 19 others, and of those the halves with `fold == 0` or `LAST` sit at the ends of the table.
fn crafted(number: u16) -> RecordId {
    /// Mixes to all ones.
    const LAST: u64 = 0x0e21_7c1e_66c8_8cc3;
    if number >= 1000 {
        return id(number.into());
    }
    let fold = match number % 50 {
        0 => 0,
        // Neighbours in the last home.
        family @ 1..5 => LAST.wrapping_mul(1 + (u64::from(family - 1) << 24)),
        family => id(family.into()).0 as u64,
    };
    RecordId((u128::from(number) << 64) | u128::from(fold ^ u64::from(number)))
}

#[derive(Clone, Debug)]
enum Step {
    Screen(Vec<u16>),
    /// Screens, and admits what is fresh.
    Produce(Vec<u16>, Spacing),
    /// Admits without asking, as a replay does.
    Replay(Vec<u16>, Spacing),
    Expire {
        age: u64,
    },
    Truncate {
        back: i64,
    },
    /// Forgets every other stretch of `length` offsets, as an abort does.
    Forget {
        back: i64,
        length: i64,
    },
    Stage {
        back: i64,
    },
    Commit,
    Fail {
        after: u64,
        count: u64,
    },
    Reload,
    Remove,
    Crash {
        loses_power: bool,
    },
}

#[derive(Clone, Copy, Debug)]
struct Spacing {
    offsets: i64,
    time: u64,
    wall: i64,
}

fn step() -> impl Strategy<Value = Step> {
    let ids =
        || prop_oneof![prop::collection::vec(0..IDS, 0..6), prop::collection::vec(0..IDS, 0..400)];
    let spacing = || {
        let offsets = prop_oneof![4 => Just(1), 1 => 2..300i64];
        (offsets, 0..4u64, any::<i64>()).prop_map(|(offsets, time, wall)| Spacing {
            offsets,
            time,
            wall,
        })
    };
    let back = || prop_oneof![Just(0), 0..600i64];
    prop_oneof![
        2 => ids().prop_map(Step::Screen),
        8 => (ids(), spacing()).prop_map(|(ids, spacing)| Step::Produce(ids, spacing)),
        3 => (ids(), spacing()).prop_map(|(ids, spacing)| Step::Replay(ids, spacing)),
        3 => (0..12u64).prop_map(|age| Step::Expire { age }),
        2 => back().prop_map(|back| Step::Truncate { back }),
        2 => (back(), 1..300i64).prop_map(|(back, length)| Step::Forget { back, length }),
        7 => back().prop_map(|back| Step::Stage { back }),
        5 => Just(Step::Commit),
        2 => (0..20u64, 1..4u64).prop_map(|(after, count)| Step::Fail { after, count }),
        1 => Just(Step::Reload),
        1 => prop_oneof![1 => Just(Step::Remove), 3 => Just(Step::Commit)],
        1 => any::<bool>().prop_map(|loses_power| Step::Crash { loses_power }),
    ]
}

/// One partition, naively.
#[derive(Default)]
struct Model {
    entries: Vec<(RecordId, Sighting)>,
    end: i64,
    now: u64,
    horizon: WindowTime,
    staged: Option<Position>,
    /// The stamps that the file may have: that of the last good commit, and of each failed one since.
    maybe_durable: Vec<Option<Position>>,
}

impl Model {
    fn new() -> Model {
        Model { maybe_durable: vec![None], ..Model::default() }
    }

    fn live(&self) -> impl Iterator<Item = (RecordId, Sighting)> {
        self.entries.iter().copied().filter(|(_, sighting)| sighting.at >= self.horizon)
    }

    fn screen(&self, ids: &[RecordId]) -> Vec<bool> {
        let mut seen: HashSet<_> = self.live().map(|(id, _)| id).collect();
        ids.iter().map(|&id| seen.insert(id)).collect()
    }

    fn staged_end(&self) -> i64 {
        self.staged.map_or(0, |stamp| stamp.offset.0)
    }

    fn truncate(&mut self, from: i64) {
        self.entries.retain(|(_, sighting)| sighting.offset.0 < from);
        self.end = from;
    }
}

struct World {
    disk: TestDisk,
    store: IdStore,
    windows: HashMap<usize, IdWindow>,
    models: [Model; PARTITIONS],
}

/// Retries while the disk fails. An error that no injected fault caused is a bug.
fn persist<T>(disk: &TestDisk, mut attempt: impl FnMut() -> Result<T, weirlog_dedup::Error>) -> T {
    loop {
        if let Some(value) = try_once(disk, &mut attempt) {
            return value;
        }
    }
}

fn try_once<T>(
    disk: &TestDisk,
    attempt: impl FnOnce() -> Result<T, weirlog_dedup::Error>,
) -> Option<T> {
    let faults = disk.faults();
    attempt()
        .inspect_err(|error| assert!(disk.faults() > faults, "an error without a fault: {error}"))
        .ok()
}

impl World {
    fn new() -> World {
        let disk = TestDisk::default();
        let store = disk.store(BUDGET_BYTES);
        let mut world = World {
            disk,
            store,
            windows: HashMap::new(),
            models: std::array::from_fn(|_| Model::new()),
        };
        (0..PARTITIONS).for_each(|index| world.load(index));
        world
    }

    fn load(&mut self, index: usize) {
        self.windows.remove(&index);
        let mut window = persist(&self.disk, || self.store.window(partition(index as i32)));
        let model = &mut self.models[index];
        assert!(
            model.maybe_durable.contains(&window.stamp()),
            "{:?} is not in {:?}",
            window.stamp(),
            model.maybe_durable
        );
        model.staged = window.stamp();
        model.maybe_durable = vec![window.stamp()];
        model.truncate(model.staged_end());
        window.expire(model.horizon);
        self.windows.insert(index, window);
    }

    fn screen(&mut self, index: usize, ids: &[RecordId]) -> Vec<bool> {
        let mut fresh = vec![true; 3];
        persist(&self.disk, || self.windows.get_mut(&index).unwrap().screen(ids, &mut fresh));
        assert_eq!(fresh, self.models[index].screen(ids));
        fresh
    }

    fn admit(&mut self, index: usize, ids: Vec<RecordId>, spacing: Spacing) {
        let model = &mut self.models[index];
        model.now += spacing.time;
        let (at, wall) = (WindowTime(model.now), Timestamp(spacing.wall));
        let placed: Vec<_> =
            ids.into_iter().zip((0..).map(|i| Offset(model.end + i * spacing.offsets))).collect();
        model.end += placed.len() as i64 * spacing.offsets;
        model
            .entries
            .extend(placed.iter().map(|&(id, offset)| (id, Sighting { offset, at, wall })));
        self.windows.get_mut(&index).unwrap().admit(placed, at, wall);
    }

    fn take(&mut self, index: usize, step: Step) {
        let craft = |numbers: Vec<u16>| numbers.into_iter().map(crafted).collect::<Vec<_>>();
        let (window, model) = (self.windows.get_mut(&index).unwrap(), &mut self.models[index]);
        match step {
            Step::Screen(numbers) => drop(self.screen(index, &craft(numbers))),
            Step::Produce(numbers, spacing) => {
                let ids = craft(numbers);
                let fresh = self.screen(index, &ids);
                self.admit(
                    index,
                    ids.into_iter()
                        .zip(fresh)
                        .filter_map(|(id, fresh)| fresh.then_some(id))
                        .collect(),
                    spacing,
                );
            }
            Step::Replay(numbers, spacing) => self.admit(index, craft(numbers), spacing),
            Step::Expire { age } => {
                model.now += 1;
                let before = WindowTime(model.now.saturating_sub(age));
                model.horizon = model.horizon.max(before);
                window.expire(before);
            }
            Step::Truncate { back } => {
                window.truncate(Offset(model.end - back));
                model.truncate((model.end - back).max(model.staged_end()));
            }
            Step::Forget { back, length } => {
                let starts = (model.end - back..model.end).step_by(2 * length as usize);
                let doomed: Vec<_> = starts.map(|at| Offset(at)..Offset(at + length)).collect();
                window.forget(&doomed);
                let staged_end = Offset(model.staged_end());
                model.entries.retain(|(_, Sighting { offset, .. })| {
                    *offset < staged_end || !doomed.iter().any(|range| range.contains(offset))
                });
            }
            Step::Stage { back } => {
                let upto = position((model.end - back).max(0));
                window.stage(upto);
                model.staged = model.staged.max(Some(upto));
            }
            Step::Commit => {
                let succeeded = try_once(&self.disk, || self.store.commit()).is_some();
                for model in &mut self.models {
                    model.maybe_durable.retain(|_| !succeeded);
                    model.maybe_durable.push(model.staged);
                }
            }
            Step::Fail { after, count } => self.disk.fail(after, count),
            Step::Reload => self.load(index),
            Step::Remove => {
                *model = Model::new();
                self.windows.remove(&index);
                persist(&self.disk, || self.store.remove(partition(index as i32)));
                self.load(index);
            }
            Step::Crash { loses_power } => {
                self.disk =
                    if loses_power { self.disk.after_power_cut() } else { self.disk.after_kill() };
                self.store = self.disk.store(BUDGET_BYTES);
                (0..PARTITIONS).for_each(|index| self.load(index));
            }
        }
    }

    fn check_counts(&self, index: usize) {
        let (window, model) = (&self.windows[&index], &self.models[index]);
        let faults = self.disk.faults();
        let (len, expected) = (window.len(), model.live().count() as u64);
        assert!(
            len == expected || (len > expected && self.disk.faults() > faults),
            "{len} ids, not {expected}"
        );

        let is_unstaged =
            |(_, sighting): &(RecordId, Sighting)| sighting.offset.0 >= model.staged_end();
        let (least, most) = (
            model.live().filter(is_unstaged).count(),
            model.entries.iter().copied().filter(is_unstaged).count(),
        );
        assert!((least..=most).contains(&window.unstaged()));
    }

    fn check_ids(&mut self, index: usize) {
        self.screen(index, &(0..IDS).map(crafted).collect::<Vec<_>>());
        let latest: HashMap<_, _> = self.models[index].live().collect();
        for id in (0..IDS).step_by(37).map(crafted) {
            let found = persist(&self.disk, || self.windows.get_mut(&index).unwrap().lookup(id));
            assert_eq!(found, latest.get(&id).copied());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, cases: cases(), ..ProptestConfig::default() })]

    #[test]
    fn any_history_gives_the_answers_of_a_plain_list(steps in prop::collection::vec((0..PARTITIONS, step()), 1..100)) {
        let mut world = World::new();
        for (index, step) in steps {
            world.take(index, step);
            world.check_counts(index);
        }
        (0..PARTITIONS).for_each(|index| world.check_ids(index));
        world.take(0, Step::Crash { loses_power: true });
        (0..PARTITIONS).for_each(|index| world.check_ids(index));
    }
}

fn cases() -> u32 {
    std::env::var("PROPTEST_CASES")
        .map_or(48, |cases| cases.parse().expect("PROPTEST_CASES is a number"))
}
