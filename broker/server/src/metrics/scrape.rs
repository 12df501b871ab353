//! Answers Prometheus. It asks other nodes two things, and waits for neither for long.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use prometheus::TextEncoder;
use weirlog_records::NodeId;

use super::sheet::{Labels, Sheet};
use super::{StageCounts, partitions};
use crate::node::Node;
use crate::peers::{Echo, GroupReport, Roster};

const PEER_TIMEOUT: Duration = Duration::from_secs(2);

/// Every metric, in Prometheus's text format.
pub(crate) async fn scrape(node: Arc<Node>) -> String {
    let (groups, round_trips) = tokio::join!(groups(&node), round_trips(&node));
    let on = node.clone();
    let read = move || {
        let mut sheet = Sheet::default();
        itself(&node, &mut sheet);
        cluster(&node, &mut sheet, round_trips);
        partitions::read(&node, &mut sheet);
        stages(&node, &mut sheet);
        groups.iter().for_each(|group| lag(&mut sheet, group));
        let families = [node.metrics.registry.gather(), sheet.families()].concat();
        TextEncoder::new().encode_to_string(&families).expect("a gathered family has a metric")
    };
    on.report(read).await
}

/// Those that this node coordinates.
async fn groups(node: &Arc<Node>) -> Vec<GroupReport> {
    let mut groups = node.ask(node.id, Roster, PEER_TIMEOUT).await.unwrap_or_default();
    node.find_ends(&mut groups).await;
    groups
}

async fn round_trips(node: &Arc<Node>) -> Vec<(NodeId, Option<Duration>)> {
    let others = node.quorum.members().into_keys().filter(|id| *id != node.id);
    let time = |id| async move {
        let started = Instant::now();
        (id, node.ask(id, Echo, PEER_TIMEOUT).await.ok().map(|()| started.elapsed()))
    };
    join_all(others.map(time)).await
}

fn itself(node: &Node, sheet: &mut Sheet) {
    let about: &Labels<'_> = &[("node", &node.id), ("version", &env!("CARGO_PKG_VERSION"))];
    sheet.add(("node_info", "This node's id and release."), about, 1.0);
    let (memory, config) = (&node.request_memory, &node.config);
    let figures = [
        (("connections", "Kafka clients that are connected."), node.admission.connections()),
        (("connections_limit", "max.connections."), config.max_connections),
        (
            ("requests_in_flight", "Requests that await an answer."),
            node.metrics.requests_in_flight.load(Relaxed),
        ),
        (("request_memory_bytes", "What large requests hold."), memory.used_bytes()),
        (("request_memory_limit_bytes", "queued.max.request.bytes."), memory.limit_bytes),
        (
            ("dedup_memory_bytes", "What the id windows hold."),
            node.storage.ids.memory_bytes() as usize,
        ),
        (
            ("dedup_memory_limit_bytes", "weirlog.dedup.memory.bytes."),
            config.dedup_memory_bytes as usize,
        ),
    ];
    figures.into_iter().for_each(|(metric, value)| sheet.add(metric, &[], value as f64));
    for pool in node.pools.all() {
        let own: &Labels<'_> = &[("pool", &pool.name)];
        sheet.add(("busy_threads", "Threads at one kind of work."), own, pool.busy() as f64);
        sheet.add(("queued_jobs", "Jobs that wait for such a thread."), own, pool.waiting() as f64);
    }
    if let Ok(disk) = rustix::fs::statvfs(node.log_dir()) {
        let bytes = |blocks: u64| blocks as f64 * disk.f_frsize as f64;
        sheet.add(
            ("disk_size_bytes", "The file system of the data folder."),
            &[],
            bytes(disk.f_blocks),
        );
        sheet.add(
            ("disk_available_bytes", "The room that is left on it."),
            &[],
            bytes(disk.f_bavail),
        );
    }
    if let Some(certificates) = &node.certificates {
        let at =
            certificates.expires_at().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let metric =
            ("certificate_expiry_timestamp_seconds", "When the certificate in use runs out.");
        sheet.add(metric, &[], at.as_secs_f64());
    }
}

fn cluster(node: &Node, sheet: &mut Sheet, round_trips: Vec<(NodeId, Option<Duration>)>) {
    let (quorum, metadata) = (&node.quorum, node.quorum.metadata());
    sheet.add(
        ("is_controller", "Whether this node leads the metadata quorum."),
        &[],
        quorum.is_leader().into(),
    );
    sheet.add(("controller_elections_total", "The quorum's term."), &[], quorum.term() as f64);
    for broker in metadata.brokers().values() {
        sheet.add(
            ("active_nodes", "Nodes that may lead and be in sync."),
            &[],
            broker.is_active().into(),
        );
        sheet.add(
            ("inactive_nodes", "Nodes that are fenced or stopped."),
            &[],
            (!broker.is_active()).into(),
        );
    }
    for (peer, took) in round_trips {
        let own: &Labels<'_> = &[("peer", &peer)];
        sheet.add(
            ("peer_up", "Whether another node answered this one just now."),
            own,
            took.is_some().into(),
        );
        if let Some(took) = took {
            let metric = ("peer_round_trip_seconds", "How long that took. No disk is involved.");
            sheet.add(metric, own, took.as_secs_f64());
        }
    }
}

fn stages(node: &Node, sheet: &mut Sheet) {
    for (topic, stage, counts) in node.metrics.stages.read() {
        let StageCounts { accepted, dropped, rejected, faults, time, fuel } = counts;
        let own: &Labels<'_> = &[("topic", &topic), ("stage", &stage)];
        for (verdict, count) in [("accept", accepted), ("drop", dropped), ("reject", rejected)] {
            let metric = (
                "stage_verdicts_total",
                "A plugin's verdicts: one a record, or one a retention pass.",
            );
            sheet.add(metric, &[own[0], own[1], ("verdict", &verdict)], count as f64);
        }
        sheet.add(
            ("stage_faults_total", "Records or passes on which a plugin failed."),
            own,
            faults as f64,
        );
        sheet.add(
            ("stage_seconds_total", "The time in a plugin's calls."),
            own,
            time.as_secs_f64(),
        );
        sheet.add(("stage_fuel_total", "The fuel that they burnt."), own, fuel as f64);
    }
}

fn lag(sheet: &mut Sheet, group: &GroupReport) {
    let name: &Labels<'_> = &[("group", &group.name)];
    sheet.add(("group_members", "A group's members."), name, group.members.len() as f64);
    for position in &group.positions {
        let own: &Labels<'_> =
            &[name[0], ("topic", &position.topic), ("partition", &position.partition)];
        sheet.add(
            ("group_committed_offset", "Where a group goes on from."),
            own,
            position.committed_offset as f64,
        );
        if let Some(lag) = position.lag {
            sheet.add(
                ("group_lag", "The offsets from there to the partition's end."),
                own,
                lag as f64,
            );
        }
    }
}
