//! Random runs. `WEIRLOG_SIM_SEED=7` replays one, and `WEIRLOG_SIM_SEEDS=0..5000` runs a range.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::{env, panic, thread};

use weirlog_sim::{Mark, run};

const DEFAULT_SEEDS: Range<u64> = 0..200;

pub fn seeds() -> Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("a seed is a whole number");
    match (env::var("WEIRLOG_SIM_SEED"), env::var("WEIRLOG_SIM_SEEDS")) {
        (Ok(seed), _) => number(&seed)..number(&seed) + 1,
        (_, Ok(range)) => {
            let (from, to) = range.split_once("..").expect("WEIRLOG_SIM_SEEDS looks like 0..5000");
            number(from)..number(to)
        }
        _ => DEFAULT_SEEDS,
    }
}

#[test]
fn the_guarantees_hold_under_random_faults() {
    let seeds = seeds();
    assert!(!seeds.is_empty(), "there is no seed in {seeds:?}");
    let left = Mutex::new(seeds.clone());
    let (totals, failed) = (Mutex::new((0, BTreeMap::new())), Mutex::new(Vec::new()));
    let next = || left.lock().unwrap().next().filter(|_| failed.lock().unwrap().is_empty());
    let work = || {
        while let Some(seed) = next() {
            let Ok(report) = panic::catch_unwind(|| run(seed)) else {
                return failed.lock().unwrap().push(seed);
            };
            let (events, marks) = &mut *totals.lock().unwrap();
            *events += report.events;
            for (mark, count) in report.marks {
                *marks.entry(mark).or_insert(0) += count;
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    if let Some(seed) = failed.into_inner().unwrap().into_iter().min() {
        panic!(
            "seed {seed} failed; replay it with\n\
             WEIRLOG_SIM_SEED={seed} WEIRLOG_SIM_TRACE=1 cargo test -p weirlog-sim random_faults"
        );
    }

    let (events, marks) = totals.into_inner().unwrap();
    println!("seeds {seeds:?}: {events} events, {marks:#?}");
    if seeds.end - seeds.start >= DEFAULT_SEEDS.end {
        let missed: Vec<_> = Mark::ALL.iter().filter(|mark| !marks.contains_key(mark)).collect();
        assert!(missed.is_empty(), "no run reached {missed:?}");
    }
}

#[test]
fn a_seed_replays_to_the_same_trace() {
    let reports = [1, 2, 3].map(run);
    let replays = thread::spawn(|| [1, 2, 3].map(run)).join().unwrap();
    assert!(reports == replays, "a replay differs");
    assert!(reports[0].trace != reports[1].trace, "two seeds gave one trace");
}
