//! The last lines that each topic's plugins have logged on this node. They outlive a swap, so that the
//! faults of a version that was rolled back can still be read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use weirlog_abi::Kind;
use weirlog_pipeline::{Listener, StageSpec, stage_name};
use weirlog_records::NodeId;

use super::wall_clock;
use crate::admin::PluginLine;

const LINES_PER_TOPIC: usize = 300;

#[derive(Default)]
pub(crate) struct PluginLogs(Arc<Mutex<BTreeMap<String, VecDeque<PluginLine>>>>);

impl PluginLogs {
    /// Keeps what one stage logs.
    pub(super) fn listener(
        &self,
        node: NodeId,
        topic: &str,
        kind: Kind,
        stage: &StageSpec,
    ) -> Listener {
        let (topics, topic, plugin) = (self.0.clone(), topic.to_owned(), stage.plugin.clone());
        let module = stage.module;
        Arc::new(move |text, backtrace| {
            let mut topics = topics.lock();
            let lines = topics.entry(topic.clone()).or_default();
            let serial = lines.back().map_or(0, |last| last.serial + 1);
            if lines.len() == LINES_PER_TOPIC {
                lines.pop_front();
            }
            lines.push_back(PluginLine {
                topic: topic.clone(),
                node,
                at: wall_clock(),
                serial,
                stage: stage_name(kind).to_owned(),
                plugin: plugin.clone(),
                module,
                is_fault: backtrace.is_some(),
                text: text.to_owned(),
                backtrace: backtrace.unwrap_or_default().to_vec(),
            });
        })
    }

    /// A topic's lines, oldest first.
    pub fn lines(&self, topic: &str) -> Vec<PluginLine> {
        self.0.lock().get(topic).into_iter().flatten().cloned().collect()
    }

    /// Forgets the topics that are gone.
    pub(super) fn retain(&self, exists: impl Fn(&str) -> bool) {
        self.0.lock().retain(|topic, _| exists(topic));
    }
}
