//! The figures of topics and partitions. Every node says how healthy each topic is, so that shows
//! while any node is up. Only its leader says more of a partition.

use weirlog_cluster::Assignment;
use weirlog_records::Tally;

use super::sheet::{Labels, Sheet};
use crate::node::{Absent, Node, TopicView};
use crate::replica::Replica;

/// It blocks.
pub(super) fn read(node: &Node, sheet: &mut Sheet) {
    for view in node.view().topics() {
        let topic: &Labels<'_> = &[("topic", &view.topic.name)];
        sheet.add(
            ("pipeline_version", "Counts the changes of a topic's pipeline."),
            topic,
            view.plan.version.0 as f64,
        );
        for (id, held) in view.topic.assignments() {
            health(sheet, topic, view, held);
            let replica = view.replica(id.index);
            let is_failed = matches!(replica, Err(Absent::Offline(_)));
            sheet.add(
                ("failed_replicas", "Replicas that this node cannot open or write."),
                topic,
                is_failed.into(),
            );
            let Ok(replica) = replica else { continue };
            let size_bytes = replica.partition.status().map_or(0, |status| status.size_bytes);
            sheet.add(
                ("log_size_bytes", "The segments of a topic on this node."),
                topic,
                size_bytes as f64,
            );
            if held.leader == Some(node.id) {
                led(node, sheet, view, held, &replica);
            }
        }
    }
}

fn health(sheet: &mut Sheet, topic: &Labels<'_>, view: &TopicView, held: &Assignment) {
    let in_sync = held.isr.len();
    let counts = [
        (("partitions", "A topic's partitions."), true),
        (
            ("under_replicated_partitions", "Partitions with a replica that is not in sync."),
            in_sync < held.settled_replicas().len(),
        ),
        (
            ("under_minimum_partitions", "Partitions with fewer in sync than min.insync.replicas."),
            in_sync < view.plan.config.min_insync_replicas,
        ),
        (("offline_partitions", "Partitions with no leader."), held.leader.is_none()),
    ];
    counts.into_iter().for_each(|(metric, holds)| sheet.add(metric, topic, holds.into()));
    let elections =
        ("leader_changes_total", "How often a topic's partitions have gained or lost a leader.");
    sheet.add(elections, topic, held.leader_epoch.0.max(0).into());
}

fn led(node: &Node, sheet: &mut Sheet, view: &TopicView, held: &Assignment, replica: &Replica) {
    let (partition, index) = (&replica.partition, replica.partition.id().index);
    let (Ok(status), Some(committed)) = (partition.status(), partition.committed()) else { return };
    let topic: &Labels<'_> = &[("topic", &view.topic.name)];
    let own: &Labels<'_> = &[topic[0], ("partition", &index)];
    sheet.add(("in_sync_replicas", "The size of a partition's ISR."), own, held.isr.len() as f64);
    sheet.add(
        ("end_offset", "The offset after a partition's last readable record."),
        own,
        status.end_offset.0 as f64,
    );
    let uncommitted = ("uncommitted_offsets", "Writes that wait for a sync or for followers.");
    sheet.add(uncommitted, topic, (status.reserved_end.0 - committed.0).max(0) as f64);

    let Tally { received, stored, moved, duplicates, dead_lettered, dropped } = status.tally;
    sheet.add(
        ("received_records_total", "What producers have sent to a partition."),
        own,
        received as f64,
    );
    let fates = [
        ("stored", stored),
        ("moved", moved),
        ("duplicate", duplicates),
        ("dead_lettered", dead_lettered),
        ("dropped", dropped),
    ];
    let has_had_pipeline = view.plan.version.0 > 0;
    for (fate, count) in &fates[..if has_had_pipeline { fates.len() } else { 1 }] {
        let metric = ("records_total", "What became of the records that reached a partition.");
        sheet.add(metric, &[own[0], own[1], ("fate", fate)], *count as f64);
    }
    if !has_had_pipeline && status.undelivered_parcels == 0 {
        return;
    }
    sheet.add(
        ("dedup_ids", "The ids in the windows of the partitions that this node leads."),
        topic,
        replica.window_ids() as f64,
    );
    let parcels =
        ("outbox_parcels", "Batches of moved records and dead letters that are not yet delivered.");
    sheet.add(parcels, topic, status.undelivered_parcels as f64);
    if let Ok((bytes, since)) = partition.backlog() {
        sheet.add(("outbox_bytes", "The size of those batches."), topic, bytes as f64);
        let age_ms = since.map_or(0, |since| (node.now().wall.0 - since.0).max(0));
        sheet.add(
            ("outbox_age_seconds", "How long a partition's oldest has waited."),
            own,
            age_ms as f64 / 1e3,
        );
    }
}
