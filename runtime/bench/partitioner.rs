//! What a key partitioner costs as a plugin, against the same code run natively, on one core.
//!
//! The plugin is the committed `builtin:murmur2`, called as the broker calls it, with fuel on.
//! The native side is its `place` function inlined into a loop that fills the same verdict table.

use std::hint::black_box;

use rustix::time::{ClockId, clock_gettime};
use weirlog_abi::{
    Kind,
    host::{Call, Record, Verdict, Verdicts},
    partition_for,
};
use weirlog_runtime::{Limits, Runtime};

const BATCH_SIZES: [usize; 6] = [1, 10, 100, 500, 1_000, 10_000];
const TARGET: (usize, f64) = (100, 3.0);
const PARTITIONS: u32 = 12;
const RECORDS: usize = 10_000;
const PASSES_PER_ROUND: usize = 20;
const ROUNDS: usize = 31;

/// Makes the key of the record with this number.
type KeyShape = fn(u64) -> String;

fn main() {
    let module = weirlog_plugins::find("murmur2").expect("a bundled plugin").module;
    let runtime = Runtime::new(None).expect("a runtime");
    let plugin = runtime.load(module, Kind::Partitioner, "{}", Limits::default(), "murmur2");
    let plugin = plugin.expect("a plugin that loads");
    let call = Call::Place { partitions: PARTITIONS, chosen: 0 };
    let hosted = |batch: &[Record], out: &mut Verdicts| plugin.call(black_box(call), batch, out);

    println!("Nanoseconds of thread CPU time a record: medians of {ROUNDS} interleaved rounds.");
    let shapes: [(&str, KeyShape); 2] = [
        ("keys like customer-12345", |n| format!("customer-{}", scramble(n) % 100_000)),
        ("keys of 36 bytes", |n| format!("{:036x}", scramble(n))),
    ];
    for (title, shape) in shapes {
        let keys: Vec<String> = (0..RECORDS as u64).map(shape).collect();
        let records: Vec<Record> = keys
            .iter()
            .map(|key| Record {
                key: Some(key.as_bytes()),
                value: Some(&[0; 100]),
                ..Record::default()
            })
            .collect();
        println!("\n{title}\n{:>8} {:>8} {:>8} {:>7}", "batch", "native", "plugin", "ratio");
        for size in BATCH_SIZES {
            compare(&records, size, hosted);
        }
    }
}

#[inline(never)]
fn native(batch: &[Record], out: &mut Verdicts) {
    let partitions = black_box(PARTITIONS);
    out.clear();
    for record in batch {
        out.push(Verdict::Partition(match record.key {
            Some(key) => partition_for(key, partitions),
            None => (record.seed % u64::from(partitions)) as u32,
        }));
    }
}

fn compare(records: &[Record], size: usize, hosted: impl Fn(&[Record], &mut Verdicts)) {
    let (mut expected, mut actual) = (Verdicts::default(), Verdicts::default());
    for batch in records.chunks(size) {
        native(batch, &mut expected);
        hosted(batch, &mut actual);
        assert!(actual.iter().eq(expected.iter()), "the plugin and the native code disagree");
    }
    let rounds: Vec<(f64, f64)> =
        (0..ROUNDS).map(|_| (time(records, size, native), time(records, size, &hosted))).collect();
    let native_ns = median(rounds.iter().map(|round| round.0));
    let hosted_ns = median(rounds.iter().map(|round| round.1));
    let ratio = median(rounds.iter().map(|round| round.1 / round.0));
    let remark = match TARGET {
        (batch, _) if batch != size => String::new(),
        (_, most) => format!("  target {most}x: {}", if ratio <= most { "met" } else { "MISSED" }),
    };
    println!("{size:>8} {native_ns:>8.1} {hosted_ns:>8.1} {ratio:>6.2}x{remark}");
}

/// Nanoseconds a record.
fn time(records: &[Record], size: usize, place: impl Fn(&[Record], &mut Verdicts)) -> f64 {
    let mut out = Verdicts::default();
    let start_ns = thread_cpu_ns();
    for _ in 0..PASSES_PER_ROUND {
        for batch in records.chunks(size) {
            place(black_box(batch), &mut out);
            black_box(&out);
        }
    }
    (thread_cpu_ns() - start_ns) as f64 / (PASSES_PER_ROUND * records.len()) as f64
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

fn scramble(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32)
}
