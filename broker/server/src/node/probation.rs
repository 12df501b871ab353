//! Automatic rollback: the controller watches each version that asks for it, until its trial is over.
//! A version that a rollback made is never on trial, so two bad ones cannot take turns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use weirlog_cluster::{Cause, Topic};
use weirlog_pipeline::{Health, PipelineSpec, RollbackSpec};
use weirlog_records::{PipelineVersion, Timestamp};

use super::Node;
use crate::admin;
use crate::peers::Checkup;

const TICK: Duration = Duration::from_millis(250);
const CHECKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn run(node: Arc<Node>) {
    // Each topic's terms, so that its definition is read once a version.
    let mut known = BTreeMap::new();
    loop {
        sleep(TICK).await;
        let metadata = node.quorum.metadata();
        known.retain(|id, (version, _)| {
            metadata.topic_by_id(*id).is_some_and(|topic| topic.pipeline_version == *version)
        });
        if !node.quorum.is_leader() {
            continue;
        }
        for topic in metadata.topics().filter(|topic| topic.pipeline.is_some()) {
            let entry =
                known.entry(topic.id).or_insert_with(|| (topic.pipeline_version, terms(topic)));
            if let (_, Some((terms, until))) = *entry
                && node.now().wall < until
            {
                examine(&node, topic, terms).await;
            }
        }
    }
}

/// What the active version has to meet and until when, if it has one before it to go back to.
fn terms(topic: &Topic) -> Option<(RollbackSpec, Timestamp)> {
    let [.., _, active] = &topic.history[..] else { return None };
    let pipeline = active.pipeline.as_ref().filter(|_| active.authorship.cause == Cause::Apply)?;
    let terms = PipelineSpec::from_definition(&pipeline.definition).ok()?.rollback?;
    Some((terms, Timestamp(active.authorship.at.0.saturating_add_unsigned(terms.within_ms))))
}

async fn examine(node: &Arc<Node>, topic: &Topic, terms: RollbackSpec) {
    let (name, version) = (&topic.name, topic.pipeline_version);
    let answers = node.ask_all(Checkup(topic.id, version), CHECKUP_TIMEOUT).await;
    let healths = || answers.iter().filter_map(|(_, answer)| answer.as_ref().ok());
    let records = healths().map(|health| health.records).sum();
    let faults = healths().map(|health| health.faults).sum();
    if !terms.condemns(Health { records, faults }) {
        return;
    }
    let to = PipelineVersion(version.0 - 1);
    let cause = Cause::AutomaticRollback { to, faults, records };
    match admin::condemn(node, topic, cause, to).await {
        Ok(_) => tracing::warn!(
            "topic {name} has gone back from version {version} to {to}, as its plugins faulted on {faults} of {records} records"
        ),
        Err(why) => {
            node.warn(format_args!("topic {name} cannot go back from version {version}: {why}"));
        }
    }
}
