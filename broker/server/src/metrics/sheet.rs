//! The figures of one scrape. Each starts empty, so nothing that has gone leaves a series behind.

use std::collections::BTreeMap;
use std::fmt::Display;

use prometheus::proto::{self, Counter, Gauge, LabelPair, MetricFamily, MetricType};

/// A metric's name after `weirlog_`, and what it means. A name that ends in `_total` is a counter's.
pub(super) type Metric = (&'static str, &'static str);
pub(super) type Labels<'a> = [(&'static str, &'a dyn Display)];

type Series = BTreeMap<Vec<(&'static str, String)>, f64>;

/// The library's own vectors would merge the series of `t`, `10` and of `t1`, `0`.
#[derive(Default)]
pub(super) struct Sheet(BTreeMap<Metric, Series>);

impl Sheet {
    /// Adds to one series.
    pub fn add(&mut self, metric: Metric, labels: &Labels<'_>, value: f64) {
        let labels = labels.iter().map(|(name, value)| (*name, value.to_string())).collect();
        *self.0.entry(metric).or_default().entry(labels).or_default() += value;
    }

    pub fn families(self) -> Vec<MetricFamily> {
        self.0.into_iter().map(family).collect()
    }
}

fn family(((name, help), series): (Metric, Series)) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(format!("weirlog_{name}"));
    family.set_help(help.to_owned());
    let is_counter = name.ends_with("_total");
    family.set_field_type(if is_counter { MetricType::COUNTER } else { MetricType::GAUGE });
    family.set_metric(series.into_iter().map(sample).collect());
    family
}

/// Its family's type says which of its two values is read.
fn sample((labels, value): (Vec<(&str, String)>, f64)) -> proto::Metric {
    let pair = |(name, value): (&str, String)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(value);
        pair
    };
    let mut sample = proto::Metric::from_label(labels.into_iter().map(pair).collect());
    let (mut counter, mut gauge) = (Counter::default(), Gauge::default());
    counter.set_value(value);
    gauge.set_value(value);
    sample.set_counter(counter);
    sample.set_gauge(gauge);
    sample
}
