//! Creates the offsets topic, when it is first needed.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use weirlog_cluster::groups::OFFSETS_TOPIC;
use weirlog_cluster::settings::Settings;
use weirlog_cluster::{Command, Layout, Refusal};

use crate::node::{Node, ProposeError};

/// How long a request waits for another's try at the topic, and then for every node to know of it.
const CREATION_WAIT: Duration = Duration::from_secs(5);

impl Node {
    /// Creates the offsets topic if there is none, and gives the nodes a moment to open it.
    pub async fn ensure_offsets_topic(self: &Arc<Self>) -> Result<(), ProposeError> {
        let exists = || self.view().topic(OFFSETS_TOPIC).is_some();
        if exists() {
            return Ok(());
        }
        let _alone = timeout(CREATION_WAIT, self.coordinator.creating.lock()).await;
        if exists() {
            return Ok(());
        }
        let config = &self.config;
        let factor = config.offsets_topic_replication_factor;
        let layout = Layout::Spread {
            partitions: config.offsets_topic_num_partitions,
            replication_factor: factor.or_else(|| Some(self.default_replication_factor())),
        };
        let settings = Settings::from([
            ("cleanup.policy".to_owned(), "compact".to_owned()),
            ("compression.type".to_owned(), "producer".to_owned()),
            ("segment.bytes".to_owned(), config.offsets_topic_segment_bytes.to_string()),
        ]);
        let (name, settings) = (OFFSETS_TOPIC.to_owned(), settings);
        match self.propose(Command::CreateTopic { name, layout, settings }).await {
            Ok(_) | Err(ProposeError::Refused(Refusal::TopicExists { .. })) => {}
            Err(error) => {
                self.warn(format_args!("groups cannot be served yet: {error}"));
                return Err(error);
            }
        }
        self.catch_up_everywhere(vec![OFFSETS_TOPIC.to_owned()], CREATION_WAIT).await;
        Ok(())
    }
}
