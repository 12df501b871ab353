//! Times a plugin against native code that gives the same verdicts.

use std::hint::black_box;

use rustix::time::{ClockId, clock_gettime};
use weirlog_abi::host::{Record, Verdicts};

pub const ROUNDS: usize = 31;
const LEAST_ROUND_NS: i64 = 5_000_000;

/// Medians over interleaved rounds. Times are of the thread's CPU, for one record.
pub struct Comparison {
    pub native_ns: f64,
    pub hosted_ns: f64,
    pub ratio: f64,
}

pub fn compare(
    records: &[Record],
    batch_size: usize,
    native: impl Fn(&[Record], &mut Verdicts),
    hosted: impl Fn(&[Record], &mut Verdicts),
) -> Comparison {
    let (mut expected, mut actual) = (Verdicts::default(), Verdicts::default());
    for batch in records.chunks(batch_size) {
        native(batch, &mut expected);
        hosted(batch, &mut actual);
        assert!(actual.iter().eq(expected.iter()), "the plugin and the native code disagree");
    }
    let round = |_| (time(records, batch_size, &native), time(records, batch_size, &hosted));
    let rounds: Vec<(f64, f64)> = (0..ROUNDS).map(round).collect();
    Comparison {
        native_ns: median(rounds.iter().map(|round| round.0)),
        hosted_ns: median(rounds.iter().map(|round| round.1)),
        ratio: median(rounds.iter().map(|round| round.1 / round.0)),
    }
}

/// Nanoseconds a record.
fn time(records: &[Record], batch_size: usize, place: impl Fn(&[Record], &mut Verdicts)) -> f64 {
    let (mut out, mut placed) = (Verdicts::default(), 0);
    let start_ns = thread_cpu_ns();
    loop {
        for batch in records.chunks(batch_size) {
            place(black_box(batch), &mut out);
            black_box(&out);
        }
        placed += records.len();
        let elapsed_ns = thread_cpu_ns() - start_ns;
        if elapsed_ns >= LEAST_ROUND_NS {
            return elapsed_ns as f64 / placed as f64;
        }
    }
}

fn thread_cpu_ns() -> i64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Stands in for a random number.
pub fn scramble(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32)
}
