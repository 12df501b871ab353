//! What a key partitioner costs as a plugin, against the same code run natively, on one core.
//!
//! The plugin is the committed `builtin:murmur2`, called as the broker calls it, with fuel on.
//! The native side is its `place` function inlined into a loop that fills the same verdict table.

mod comparison;

use std::hint::black_box;

use weirlog_abi::{
    Kind,
    host::{Call, Record, Verdict, Verdicts},
    partition_for,
};
use weirlog_runtime::{Limits, Runtime};

use crate::comparison::{Comparison, ROUNDS, compare, scramble};

const BATCH_SIZES: [usize; 6] = [1, 10, 100, 500, 1_000, 10_000];
const TARGET: (usize, f64) = (100, 3.0);
const PARTITIONS: u32 = 12;
const RECORDS: usize = 10_000;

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
            print_row(&records, size, hosted);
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

fn print_row(records: &[Record], size: usize, hosted: impl Fn(&[Record], &mut Verdicts)) {
    let Comparison { native_ns, hosted_ns, ratio } = compare(records, size, native, hosted);
    let remark = match TARGET {
        (batch, _) if batch != size => String::new(),
        (_, most) => format!("  target {most}x: {}", if ratio <= most { "met" } else { "MISSED" }),
    };
    println!("{size:>8} {native_ns:>8.1} {hosted_ns:>8.1} {ratio:>6.2}x{remark}");
}
