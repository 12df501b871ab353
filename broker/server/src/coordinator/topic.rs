//! Creates an internal topic, when it is first needed.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use weirlog_cluster::settings::{NodeConfig, Settings};
use weirlog_cluster::{Command, Layout, Refusal};

use super::Office;
use crate::node::{Node, ProposeError};

/// How long a request waits for another's try at the topic, and then for every node to know of it.
const CREATION_WAIT: Duration = Duration::from_secs(5);

/// What an internal topic is created with.
pub(crate) struct Shape {
    pub partitions: i32,
    pub replication_factor: Option<i16>,
    pub segment_bytes: u64,
    /// What else it states, and so does not take from the cluster's defaults.
    pub settings: fn(&NodeConfig, replicas: i16) -> Settings,
}

impl Node {
    /// Creates a coordinator's topic if there is none, and gives the nodes a moment to open it.
    pub async fn ensure_topic<O: Office>(self: &Arc<Self>) -> Result<(), ProposeError> {
        let exists = || self.view().topic(O::TOPIC).is_some();
        if exists() {
            return Ok(());
        }
        let _alone = timeout(CREATION_WAIT, O::coordinator(self).creating.lock()).await;
        if exists() {
            return Ok(());
        }
        let shape = O::shape(&self.config);
        let replicas =
            shape.replication_factor.unwrap_or_else(|| self.default_replication_factor());
        let layout =
            Layout::Spread { partitions: shape.partitions, replication_factor: Some(replicas) };
        let mut settings = Settings::from([
            ("cleanup.policy".to_owned(), "compact".to_owned()),
            ("compression.type".to_owned(), "producer".to_owned()),
            ("segment.bytes".to_owned(), shape.segment_bytes.to_string()),
        ]);
        settings.extend((shape.settings)(&self.config, replicas));
        let name = O::TOPIC.to_owned();
        match self.propose(Command::CreateTopic { name, layout, settings }).await {
            Ok(_) | Err(ProposeError::Refused(Refusal::TopicExists { .. })) => {}
            Err(error) => {
                self.warn(format_args!("{} cannot be served yet: {error}", O::SUBJECT));
                return Err(error);
            }
        }
        self.catch_up_everywhere(vec![O::TOPIC.to_owned()], CREATION_WAIT).await;
        Ok(())
    }
}
