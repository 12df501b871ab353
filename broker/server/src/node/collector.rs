//! Clears away what pipelines and clients leave behind. The controller removes a module once no kept version has
//! used it for a while, since one that was just uploaded is not used yet either.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Node;

const LONGEST_TICK: Duration = Duration::from_secs(30);

pub(super) async fn run(node: Arc<Node>) {
    let grace = Duration::from_millis(node.config.module_grace_ms);
    let mut unused_since = BTreeMap::new();
    loop {
        sleep(LONGEST_TICK.min(grace / 2)).await;
        let metadata = node.quorum.metadata();
        node.prepared.expire();
        node.fetch_sessions.expire(node.now().monotonic_ms);
        node.plugin_logs.retain(|topic| metadata.topic(topic).is_some());
        node.metrics.stages.retain(|topic| metadata.topic(topic).is_some());

        let used = metadata.modules();
        let unused = node.quorum.modules().into_keys().filter(|module| !used.contains(module));
        unused_since = unused
            .map(|module| (module, unused_since.get(&module).copied().unwrap_or_else(Instant::now)))
            .collect();
        let due = unused_since.iter().filter(|(_, since)| since.elapsed() >= grace);
        let due: Vec<_> = due.map(|(module, _)| *module).collect();
        // If it fails, the next round tries again.
        if !due.is_empty()
            && node.quorum.is_leader()
            && node.quorum.collect_modules(due.clone()).await.is_ok()
        {
            unused_since.retain(|module, _| !due.contains(module));
        }
    }
}
