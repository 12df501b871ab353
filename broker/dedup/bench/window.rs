//! Measures the id window against one redb row an id. Each case runs in a process of its own, so that
//! its peak memory is its own, and checks every answer that it gets.

mod measure;

use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use measure::{Stall, cpu_time, megabytes, peak_resident, report, resident};
use weirlog_dedup::{IdStore, IdWindow, Options};
use weirlog_records::{
    LeaderEpoch, Offset, PartitionId, PartitionIndex, Position, RecordId, Timestamp, TopicId,
    WindowTime,
};

const USAGE: &str = "arguments: [CASE...] [--skip-baseline] [--ids N] [--checkpoint-ids N]
cases: one, spread, steady, idle, baseline (all by default)";
const CASES: [&str; 5] = ["one", "spread", "steady", "idle", "baseline"];
const RATE: &str = "new ids a CPU-second";

const BATCH_IDS: u64 = 250;
/// 200 MB for 10 million ids. The baseline gets as much for its cache.
const BUDGET_BYTES_AN_ID: u64 = 20;
const WALL_START_MS: i64 = 1_800_000_000_000;

#[derive(Clone, Copy)]
struct Settings {
    ids: u64,
    /// How many ids the node takes between two durable commits.
    checkpoint_ids: u64,
}

fn main() {
    // Under `cargo test` there is no `--bench`, and nothing worth measuring.
    if std::env::args().all(|argument| argument != "--bench") {
        return;
    }
    let mut settings = Settings { ids: 10_000_000, checkpoint_ids: 1_000_000 };
    let (mut cases, mut is_child, mut skip_baseline) = (Vec::new(), false, false);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        let mut count = || {
            arguments
                .next()
                .and_then(|n| n.parse().ok())
                .filter(|&n| n >= BATCH_IDS)
                .unwrap_or_else(|| usage())
        };
        match argument.as_str() {
            "--bench" => {}
            "--child" => is_child = true,
            "--skip-baseline" => skip_baseline = true,
            "--ids" => settings.ids = count(),
            "--checkpoint-ids" => settings.checkpoint_ids = count(),
            case => cases
                .push(CASES.into_iter().find(|&known| known == case).unwrap_or_else(|| usage())),
        }
    }
    if is_child {
        run(cases[0], settings);
    } else {
        let wanted = |case: &&str| {
            (cases.is_empty() || cases.contains(case)) && !(skip_baseline && *case == "baseline")
        };
        compare(CASES.into_iter().filter(wanted), settings);
    }
}

fn usage() -> ! {
    eprintln!("{USAGE}");
    std::process::exit(2)
}

fn compare<'a>(cases: impl Iterator<Item = &'a str>, Settings { ids, checkpoint_ids }: Settings) {
    println!("{ids} ids in batches of {BATCH_IDS}, with a durable commit every {checkpoint_ids}");
    let mut rates = Vec::new();
    for case in cases {
        let child = Command::new(std::env::current_exe().unwrap())
            .args([
                "--bench",
                "--child",
                case,
                "--ids",
                &ids.to_string(),
                "--checkpoint-ids",
                &checkpoint_ids.to_string(),
            ])
            .stderr(Stdio::inherit())
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&child.stdout);
        print!("\n{text}");
        assert!(child.status.success(), "the case `{case}` failed");
        let rate = text
            .lines()
            .find_map(|line| line.trim().strip_prefix(RATE)?.trim().parse::<f64>().ok());
        rates.extend(rate.map(|rate| (case, rate)));
    }
    if let Some((_, baseline)) = rates.pop_if(|(case, _)| *case == "baseline") {
        println!("\nAgainst the baseline");
        rates.iter().for_each(|(case, rate)| {
            report(case, format_args!("{:.1} times as fast", rate / baseline))
        });
    }
}

fn run(case: &str, settings: Settings) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("ids.redb");
    match case {
        "one" => fill(&path, 1, settings),
        "spread" => fill(&path, 1000, settings),
        "steady" => steady(&path, settings),
        "idle" => idle(&path, settings),
        _ => baseline(&path, settings),
    }
}

/// SplitMix64's finaliser, which gives each number another.
fn mix(number: u64) -> u64 {
    let mixed = (number ^ (number >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

fn id(number: u64) -> RecordId {
    RecordId((u128::from(mix(2 * number + 1)) << 64) | u128::from(mix(2 * number + 2)))
}

fn ids_of(batch: u64) -> impl Iterator<Item = RecordId> {
    (batch * BATCH_IDS..(batch + 1) * BATCH_IDS).map(id)
}

fn report_rate(ids: u64, cpu: Duration) {
    report(RATE, format_args!("{:.0}", ids as f64 / cpu.as_secs_f64()));
}

fn report_file(path: &Path) {
    report("file", megabytes(path.metadata().unwrap().len()));
}

/// A node's windows. Batches go to them in turn, one each millisecond of window time.
struct Node {
    store: IdStore,
    windows: Vec<IdWindow>,
    ends: Vec<Offset>,
    settings: Settings,
    stall: Stall,
}

impl Node {
    fn open(path: &Path, partitions: i32, settings: Settings) -> Node {
        let store =
            IdStore::open(path, Options { memory_budget_bytes: settings.ids * BUDGET_BYTES_AN_ID })
                .unwrap();
        let partition =
            |index| PartitionId { topic: TopicId([1; 16]), index: PartitionIndex(index) };
        let windows: Vec<_> =
            (0..partitions).map(|index| store.window(partition(index)).unwrap()).collect();
        let ends = windows.iter().map(|window| window.stamp().unwrap_or_default().offset).collect();
        Node { store, windows, ends, settings, stall: Stall::default() }
    }

    /// Takes the batches as a server would, with commits on a second thread, until all is durable.
    fn take(&mut self, batches: Range<u64>, window_ms: u64) {
        let (wake, woken) = sync_channel(0);
        let store = self.store.clone();
        let committer =
            std::thread::spawn(move || woken.iter().for_each(|()| store.commit().unwrap()));
        let (mut ids, mut fresh) = (Vec::new(), Vec::new());
        for batch in batches.clone() {
            let turn = batch as usize % self.windows.len();
            let (window, end) = (&mut self.windows[turn], &mut self.ends[turn]);
            ids.clear();
            ids.extend(ids_of(batch));
            self.stall.watch(|| {
                window.expire(WindowTime(batch.saturating_sub(window_ms)));
                window.screen(&ids, &mut fresh).unwrap();
                let placed = ids.iter().zip(0..).map(|(&id, i)| (id, *end + i));
                window.admit(placed, WindowTime(batch), Timestamp(WALL_START_MS + batch as i64));
            });
            assert!(fresh.iter().all(|&fresh| fresh), "a new id was taken for a duplicate");
            *end = *end + BATCH_IDS as i64;

            if (batch + 1) % (self.settings.checkpoint_ids / BATCH_IDS) == 0
                || batch + 1 == batches.end
            {
                for (window, &offset) in self.windows.iter_mut().zip(&self.ends) {
                    self.stall.watch(|| window.stage(Position { epoch: LeaderEpoch(0), offset }));
                }
                wake.send(()).unwrap();
            }
        }
        drop(wake);
        committer.join().unwrap();
    }

    /// Screens ids that were taken before. `pick` gives the id's number for each batch and place in it.
    fn resend(&mut self, name: &str, batches: u64, pick: impl Fn(u64, u64) -> u64) {
        let (mut ids, mut fresh) = (Vec::new(), Vec::new());
        let cpu = cpu_time(|| {
            for batch in 0..batches {
                ids.clear();
                ids.extend((0..BATCH_IDS).map(|place| id(pick(batch, place))));
                let turn = batch as usize % self.windows.len();
                self.windows[turn].screen(&ids, &mut fresh).unwrap();
                assert!(fresh.iter().all(|&fresh| !fresh), "a duplicate got through");
            }
        });
        report(
            name,
            format_args!("{:.0} ns of CPU", cpu.as_nanos() as f64 / (batches * BATCH_IDS) as f64),
        );
    }

    fn report_taking(&mut self, batches: Range<u64>, window_ms: u64) {
        self.stall = Stall::default();
        report_rate(
            (batches.end - batches.start) * BATCH_IDS,
            cpu_time(|| self.take(batches, window_ms)),
        );
        report("ids held", self.windows.iter().map(IdWindow::len).sum::<u64>());
        report("peak resident memory", peak_resident());
        report("counted against the budget, at rest", megabytes(self.store.memory_bytes()));
        report("worst batch or stage", &self.stall);
    }
}

fn fill(path: &Path, partitions: i32, settings: Settings) {
    println!("Filling {partitions} partition(s)");
    let batches = settings.ids / BATCH_IDS;
    let mut node = Node::open(path, partitions, settings);
    node.report_taking(0..batches, u64::MAX);
    report_file(path);
    drop(node);

    let (start, mut reopened) = (Instant::now(), None);
    let cpu = cpu_time(|| reopened = Some(Node::open(path, partitions, settings)));
    report(
        "reopening",
        format_args!("{cpu:.2?} of CPU, {:.2?} on the wall clock", start.elapsed()),
    );

    let (mut node, partitions) = (reopened.unwrap(), partitions as u64);
    node.resend("a duplicate, in the order sent", batches, |batch, place| {
        batch * BATCH_IDS + place
    });
    node.resend("a duplicate, in random order", batches.div_ceil(20), |batch, place| {
        let turn = batch % partitions;
        let round = mix(batch * BATCH_IDS + place) % (batches - turn).div_ceil(partitions);
        (round * partitions + turn) * BATCH_IDS + place
    });
}

fn steady(path: &Path, settings: Settings) {
    println!("One full partition, through which three times its ids pass");
    let batches = settings.ids / BATCH_IDS;
    let mut node = Node::open(path, 1, settings);
    node.take(0..batches, batches - 1);
    node.report_taking(batches..4 * batches, batches - 1);
    report_file(path);

    let mut stall = Stall::default();
    stall.watch(|| node.windows[0].expire(WindowTime(u64::MAX)));
    report("expiring everything at once", stall);
    // redb frees a page some commits after its row is deleted.
    (4 * batches..4 * batches + 3).for_each(|batch| node.take(batch..batch + 1, 0));
    report("resident memory after that", resident());
    report_file(path);
}

fn idle(path: &Path, settings: Settings) {
    println!("3,000 idle partitions");
    let mut node = Node::open(path, 3000, settings);
    report("resident memory, empty", resident());
    node.take(0..3000, u64::MAX);
    report(&format!("resident memory, {BATCH_IDS} ids each"), resident());
}

/// The same work with the same memory and commits. One insert both screens and admits an id, which
/// spares the baseline a lookup that a broker would need.
fn baseline(path: &Path, settings: Settings) {
    println!("Baseline: one redb row an id");
    let rows = redb::TableDefinition::<u128, (i64, u64, i64)>::new("ids");
    let cache_bytes = (settings.ids * BUDGET_BYTES_AN_ID) as usize;
    let database = redb::Database::builder().set_cache_size(cache_bytes).create(path).unwrap();
    let cpu = cpu_time(|| {
        for first in (0..settings.ids).step_by(settings.checkpoint_ids as usize) {
            let mut transaction = database.begin_write().unwrap();
            transaction.set_quick_repair(true);
            let mut table = transaction.open_table(rows).unwrap();
            for number in first..settings.ids.min(first + settings.checkpoint_ids) {
                let at = number / BATCH_IDS;
                let old = table
                    .insert(id(number).0, (number as i64, at, WALL_START_MS + at as i64))
                    .unwrap();
                assert!(old.is_none(), "a new id was taken for a duplicate");
            }
            drop(table);
            transaction.commit().unwrap();
        }
    });
    report_rate(settings.ids, cpu);
    report("peak resident memory", peak_resident());
    report_file(path);
}
