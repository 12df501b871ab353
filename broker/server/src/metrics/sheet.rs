//! The figures of one scrape. Each starts empty, so nothing that has gone leaves a series behind.

use std::collections::HashMap;
use std::fmt::Display;

use prometheus::{CounterVec, GaugeVec, Opts, Registry};

use super::enlist;

/// A metric's name after `weirlog_`, and what it means. A name that ends in `_total` is a counter's.
pub(super) type Metric = (&'static str, &'static str);
pub(super) type Labels<'a> = [(&'a str, &'a dyn Display)];

#[derive(Default)]
pub(super) struct Sheet {
    pub registry: Registry,
    gauges: HashMap<&'static str, GaugeVec>,
    counters: HashMap<&'static str, CounterVec>,
}

impl Sheet {
    /// Adds to one series. A metric must have the same labels each time.
    pub fn add(&mut self, (name, help): Metric, labels: &Labels<'_>, value: f64) {
        let values: Vec<_> = labels.iter().map(|(_, value)| value.to_string()).collect();
        let names = || labels.iter().map(|(name, _)| *name).collect::<Vec<_>>();
        let opts = || Opts::new(name, help).namespace("weirlog");
        if name.ends_with("_total") {
            let make = || enlist(&self.registry, CounterVec::new(opts(), &names()));
            self.counters.entry(name).or_insert_with(make).with_label_values(&values).inc_by(value);
        } else {
            let make = || enlist(&self.registry, GaugeVec::new(opts(), &names()));
            self.gauges.entry(name).or_insert_with(make).with_label_values(&values).add(value);
        }
    }
}
