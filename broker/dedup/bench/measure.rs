//! Clocks and gauges for the benchmark. Costs are in CPU time, which other work on the machine
//! disturbs least.

use std::fmt;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

fn read_clock(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().expect("CPU time is not negative")
}

/// Runs `work`, and returns the CPU time that all threads of the process took meanwhile.
pub fn cpu_time(work: impl FnOnce()) -> Duration {
    let start = read_clock(ClockId::ProcessCPUTime);
    work();
    read_clock(ClockId::ProcessCPUTime) - start
}

/// One of the process's sizes, which only Linux gives in this way.
fn status_mb(field: &str) -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    kib.map_or_else(|| "unknown".into(), |kib| megabytes(kib * 1024))
}

pub fn peak_resident() -> String {
    status_mb("VmHWM:")
}

pub fn resident() -> String {
    status_mb("VmRSS:")
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

pub fn report(name: &str, value: impl fmt::Display) {
    println!("  {name:<44}{value}");
}

/// The longest of many calls. The wall clock also counts the time in which other programs ran.
#[derive(Default)]
pub struct Stall {
    cpu: Duration,
    wall: Duration,
}

impl Stall {
    pub fn watch<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let (cpu, wall) = (read_clock(ClockId::ThreadCPUTime), Instant::now());
        let result = call();
        self.wall = self.wall.max(wall.elapsed());
        self.cpu = self.cpu.max(read_clock(ClockId::ThreadCPUTime) - cpu);
        result
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2?} of CPU, {:.2?} on the wall clock", self.cpu, self.wall)
    }
}
