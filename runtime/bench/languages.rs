//! What the partitioner that `weirlog plugin new` writes costs in each language, on one core.
//!
//! The arguments are the built modules, each in a folder that is named after its language.

mod comparison;

use std::{env, fs, hint::black_box, path::PathBuf, time::Instant};

use weirlog_abi::{
    Kind,
    host::{Call, Record, Verdict, Verdicts},
    partition_for,
};
use weirlog_runtime::{Limits, Runtime};

use crate::comparison::{Comparison, compare, scramble};

const BATCH_SIZE: usize = 100;
const PARTITIONS: u32 = 12;
const RECORDS: u64 = 10_000;

fn main() {
    let paths: Vec<_> =
        env::args_os().skip(1).filter(|it| it != "--bench").map(PathBuf::from).collect();
    if paths.is_empty() {
        return println!("Give the modules to measure, as docs/performance.md shows.");
    }
    let keys: Vec<_> =
        (0..RECORDS).map(|n| format!("customer-{}", scramble(n) % 100_000)).collect();
    let records: Vec<_> =
        keys.iter().map(|key| Record { key: Some(key.as_bytes()), ..Record::default() }).collect();
    let runtime = Runtime::new(None).expect("a runtime");
    let call = Call::Place { partitions: PARTITIONS, chosen: 0 };

    println!("| Language | KB | Compiling, ms | Native, ns | Plugin, ns | Ratio | Fuel | MiB |");
    println!("|---|---|---|---|---|---|---|---|");
    for path in paths {
        let module = fs::read(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let language = path.iter().nth_back(1).unwrap_or_default().to_string_lossy();
        let started = Instant::now();
        let plugin = runtime.load(&module, Kind::Partitioner, "{}", Limits::default(), &*language);
        let (plugin, compile_ms) = (plugin.expect("a partitioner"), started.elapsed().as_millis());
        let [warmed, burnt] = [(); 2].map(|()| {
            plugin.call(call, &records[..BATCH_SIZE], &mut Verdicts::default());
            plugin.usage().fuel
        });
        let fuel = (burnt - warmed) / BATCH_SIZE as u64;
        let hosted = |batch: &[Record], out: &mut _| plugin.call(black_box(call), batch, out);
        let Comparison { native_ns, hosted_ns, ratio } =
            compare(&records, BATCH_SIZE, native, hosted);
        println!(
            "| {language} | {:.1} | {compile_ms} | {native_ns:.1} | {hosted_ns:.1} | {ratio:.2}× | {fuel} | {:.1} |",
            module.len() as f64 / 1e3,
            plugin.usage().peak_memory_bytes as f64 / f64::from(1 << 20),
        );
    }
}

#[inline(never)]
fn native(batch: &[Record], out: &mut Verdicts) {
    let (partitions, vip) = black_box((PARTITIONS, &b"acme"[..]));
    out.clear();
    for record in batch {
        out.push(Verdict::Partition(match record.key {
            None => (record.seed % u64::from(partitions)) as u32,
            Some(key) if key == vip => partitions - 1,
            Some(key) => partition_for(key, partitions - 1),
        }));
    }
}
