//! What a node counts as it works. All that can be read off its state is left to a [scrape](scrape).

mod partitions;
mod scrape;
mod sheet;
mod stages;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{CounterVec, Histogram, HistogramOpts, HistogramVec, IntCounter, Opts, Registry};
use weirlog_cluster::access::Flow;
use weirlog_wire::APIS;

pub(crate) use scrape::scrape;
pub(crate) use stages::{StageCounts, StageMeters};

const BUCKET_SECONDS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];
/// Above every key of Kafka's. Weirlog's own share this one.
const OWN_KEY: usize = 127;

pub(crate) struct Metrics {
    registry: Registry,
    requests: HistogramVec,
    /// By API key, from its first request on.
    by_key: [OnceLock<Histogram>; OWN_KEY + 1],
    requests_in_flight: AtomicUsize,
    throttled: CounterVec,
    pub received_bytes: IntCounter,
    pub sent_bytes: IntCounter,
    pub syncs: Histogram,
    pub scrubs: IntCounter,
    pub damaged_replicas: IntCounter,
    pub logins: IntCounter,
    pub failed_logins: IntCounter,
    pub denials: IntCounter,
    pub stages: StageMeters,
}

fn enlist<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> C {
    let metric = made.expect("a metric's names are valid");
    registry.register(Box::new(metric.clone())).expect("a metric's name is its own");
    metric
}

impl Metrics {
    pub fn new() -> Metrics {
        let registry = Registry::new();
        let counter = |name, help| enlist(&registry, IntCounter::new(name, help));
        let timed = |name, help| HistogramOpts::new(name, help).buckets(BUCKET_SECONDS.into());
        let requests = timed(
            "weirlog_request_duration_seconds",
            "From a request's arrival to its answer, with any wait that it asks for.",
        );
        let syncs =
            timed("weirlog_sync_duration_seconds", "How long a partition's sync to disk takes.");
        let throttled =
            Opts::new("weirlog_throttled_seconds_total", "Pauses that quotas have imposed.");
        let metrics = Metrics {
            requests: enlist(&registry, HistogramVec::new(requests, &["api"])),
            by_key: std::array::from_fn(|_| OnceLock::new()),
            requests_in_flight: AtomicUsize::new(0),
            throttled: enlist(&registry, CounterVec::new(throttled, &["quota"])),
            received_bytes: counter("weirlog_received_bytes_total", "Requests from Kafka clients."),
            sent_bytes: counter("weirlog_sent_bytes_total", "Responses to Kafka clients."),
            syncs: enlist(&registry, Histogram::with_opts(syncs)),
            scrubs: counter(
                "weirlog_scrubs_total",
                "Rounds in which every replica was read through.",
            ),
            damaged_replicas: counter(
                "weirlog_damaged_replicas_total",
                "How often one of this node's replicas was found damaged.",
            ),
            logins: counter("weirlog_logins_total", "Logins that succeeded."),
            failed_logins: counter("weirlog_failed_logins_total", "Logins that failed."),
            denials: counter("weirlog_denials_total", "Rights that were asked for and lacking."),
            stages: StageMeters::default(),
            registry,
        };
        Flow::ALL.into_iter().for_each(|flow| metrics.throttled(flow, Duration::ZERO));
        metrics
    }

    pub fn throttled(&self, flow: Flow, pause: Duration) {
        self.throttled.with_label_values(&[flow.key()]).inc_by(pause.as_secs_f64());
    }

    /// Times a request until the result is dropped.
    pub fn time_request(&self, key: i16) -> RequestTimer<'_> {
        let histogram = self.by_key[OWN_KEY.min(key as usize)].get_or_init(|| {
            let name = APIS.iter().find(|api| api.key == key).map_or("Weirlog", |api| api.name);
            self.requests.with_label_values(&[name])
        });
        let _in_flight = Counted::among(&self.requests_in_flight);
        RequestTimer { histogram, started: Instant::now(), _in_flight }
    }
}

pub(crate) struct RequestTimer<'m> {
    histogram: &'m Histogram,
    started: Instant,
    _in_flight: Counted<'m>,
}

impl Drop for RequestTimer<'_> {
    fn drop(&mut self) {
        self.histogram.observe(self.started.elapsed().as_secs_f64());
    }
}

/// Counts as one until it is dropped.
pub(crate) struct Counted<'c>(&'c AtomicUsize);

impl Counted<'_> {
    pub fn among(count: &AtomicUsize) -> Counted<'_> {
        count.fetch_add(1, Relaxed);
        Counted(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
