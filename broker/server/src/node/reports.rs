//! What a node tells the controller about its partitions, all in one command: the ISRs that it wants
//! as a leader, and where its logs end when an election waits for that.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use weirlog_cluster::Command;
use weirlog_records::BrokerEpoch;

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
        drop(view);
        // Each is made again for as long as the metadata does not show it, so a failure needs no handling.
        if !changes.is_empty() {
            let _ = node.propose(Command::ChangeIsr(changes)).await;
        }
        if !logs.is_empty() {
            let _ = node.propose(Command::ReportLogs { node: node.id, epoch, logs }).await;
        }
    }
}
