//! What a node tells others of how it was started.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::sleep;
use weirlog_cluster::Command;
use weirlog_cluster::settings::agreed;

use crate::node::{Node, ProposeError};

const RETRY: Duration = Duration::from_millis(100);

impl Node {
    /// The folder that holds the partitions, as clients are told of it.
    pub fn log_dir(&self) -> PathBuf {
        std::path::absolute(&self.logs_dir).unwrap_or_else(|_| self.logs_dir.clone())
    }

    /// Tells the cluster this node's defaults for the settings that all nodes must agree on.
    /// It waits for a quorum for as long as that takes.
    pub async fn share_defaults(&self) -> Result<(), ProposeError> {
        while !self.quorum.metadata().knows_start_of(self.id, &self.settings) {
            let command = Command::StartedWith { node: self.id, settings: agreed(&self.settings) };
            tokio::select! {
                outcome = self.propose(command) => match outcome {
                    Err(ProposeError::Quorum(_)) => sleep(RETRY).await,
                    other => return other.map(drop),
                },
                error = self.quorum.failed() => return Err(error.into()),
            }
        }
        Ok(())
    }
}
