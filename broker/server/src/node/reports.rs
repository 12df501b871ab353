//! What a node tells the controller about its partitions, in one command for each kind: the ISRs that it wants
//! as a leader, where its logs end when an election waits for that, and which its full disk holds up.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use weirlog_cluster::Command;
use weirlog_records::{BrokerEpoch, PartitionId};

use super::Node;

const INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn run(node: Arc<Node>, epoch: BrokerEpoch) {
    loop {
        let _ = timeout(INTERVAL, node.report.notified()).await;
        let (view, now) = (node.view(), node.now());
        let changes: Vec<_> =
            view.replicas().filter_map(|replica| replica.partition.isr_change(now)).collect();
        let logs: Vec<_> =
            view.replicas().filter_map(|replica| replica.partition.log_report()).collect();
        let is_spare = |id: PartitionId| {
            let (topic, held) = (view.topic_by_id(id.topic)?, view.metadata.assignment(id)?);
            let has_enough = held.isr.len() > topic.plan.config.min_insync_replicas;
            (has_enough && held.isr.contains(&node.id)).then_some(id)
        };
        let starved = view.replicas().filter(|replica| replica.take_starved());
        let partitions: Vec<_> =
            starved.map(|replica| replica.partition.id()).filter_map(is_spare).collect();
        drop(view);
        // Each is made again for as long as the metadata does not show it, so a failure needs no handling.
        if !changes.is_empty() {
            let _ = node.propose(Command::ChangeIsr(changes)).await;
        }
        if !partitions.is_empty() {
            let _ = node.propose(Command::StepAside { node: node.id, partitions }).await;
        }
        if !logs.is_empty() {
            let _ = node.propose(Command::ReportLogs { node: node.id, epoch, logs }).await;
        }
    }
}
