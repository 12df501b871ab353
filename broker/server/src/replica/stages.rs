//! Runs a leader's retention and compaction stages, and keeps what went wrong for `topic describe`.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weirlog_abi::Kind;
use weirlog_cluster::{Cleaning, Command, Outcome};
use weirlog_pipeline::stage_name;
use weirlog_records::{Offset, PipelineVersion};

use super::upkeep::COMMIT_WAIT;
use super::{Replica, WaitError};
use crate::admin::Trouble;
use crate::node::{Node, Positions};
use crate::partition::{Haste, PartitionError};

/// How long a node may take to act on a choice that it has had committed.
const VIEW_WAIT: Duration = Duration::from_secs(10);

impl Replica {
    /// Asks the retention stage for the next choice, given the `groups` or why they are unknown.
    pub async fn retain(
        self: &Arc<Self>,
        node: &Arc<Node>,
        groups: Result<Positions, String>,
        haste: Haste,
    ) -> Result<Option<Cleaning>, WaitError> {
        let (replica, now, version) = (self.clone(), node.now(), self.version(node));
        let retain = move || {
            replica.partition.retain(
                &groups.map_err(PartitionError::StageHeld)?.as_shown(),
                haste,
                now,
            )
        };
        let outcome = node.on_disk(retain).await.map_err(WaitError::from);
        self.note(node, (Kind::Retention, version), outcome.as_ref().map(|_| None));
        outcome
    }

    /// Runs a pass of the compaction stage if one is due, until its own files show it. It must not
    /// be cancelled while the node runs on.
    pub async fn sift(self: &Arc<Self>, node: &Arc<Node>, haste: Haste) -> Result<(), WaitError> {
        let _turn = self.sifting.lock().await;
        let version = self.version(node);
        let outcome = self.run_sifting(node, haste).await;
        if let Some(outcome) = outcome.as_ref().map(Option::clone).transpose() {
            self.note(node, (Kind::Compaction, version), outcome);
        }
        outcome.map(drop)
    }

    /// If a pass ran, it gives what there is to remark on it.
    async fn run_sifting(
        self: &Arc<Self>,
        node: &Arc<Node>,
        haste: Haste,
    ) -> Result<Option<Option<String>>, WaitError> {
        if haste != Haste::WhenDue {
            self.compact_fully(node, Offset(0)).await?;
        }
        let Some(pass) = self.partition.due_sifting(haste, node.now())? else { return Ok(None) };
        let (replica, pace) = (self.clone(), self.pace(node));
        let secret = node.view().metadata.identity().id_key;
        let sift = move || {
            Ok::<_, PartitionError>(Arc::new((replica.partition.sift(&pass, &secret, pace)?, pass)))
        };
        let found = node.rank(sift).await?;

        let shared = found.clone();
        let written = self.with_pen(node, move |partition, pen, now| {
            let (findings, pass) = &*shared;
            partition.write_sieve(pen, (pass, findings), now)
        });
        let receipt = written.await?;
        self.settled(receipt, true, Instant::now() + COMMIT_WAIT).await?;
        self.compact_fully(node, Offset(0)).await?;
        let (findings, pass) = &*found;
        self.choose(node, self.partition.sifted(pass, findings, node.now())?).await?;
        Ok(Some(findings.remark()))
    }

    /// Has a choice committed, and waits until this replica knows of it.
    pub async fn choose(&self, node: &Node, cleaning: Cleaning) -> Result<(), PartitionError> {
        let failed = |cause: &dyn ToString| PartitionError::Unavailable(cause.to_string());
        let outcome = node.propose(Command::Clean(vec![(self.partition.id(), cleaning)])).await;
        if let Outcome::Each(verdicts) = outcome.map_err(|error| failed(&error))?
            && verdicts.iter().any(Result::is_err)
        {
            return Err(PartitionError::Busy("the partition's leader or pipeline has changed"));
        }
        node.catch_up(Instant::now() + VIEW_WAIT, |_| false).await;
        Ok(())
    }

    fn version(&self, node: &Node) -> PipelineVersion {
        let view = node.view();
        view.topic_by_id(self.partition.id().topic).map(|it| it.plan.version).unwrap_or_default()
    }

    fn note(
        &self,
        node: &Node,
        (kind, version): (Kind, PipelineVersion),
        outcome: Result<Option<String>, &WaitError>,
    ) {
        use PartitionError::{Busy, NotLeader, StageFault};
        let (text, is_fault, stops_it) = match outcome {
            Ok(remark) => (remark, false, false),
            Err(WaitError::TimedOut | WaitError::Partition(NotLeader | Busy(_))) => return,
            Err(WaitError::Partition(error)) => {
                (Some(error.to_string()), matches!(error, StageFault(_)), true)
            }
        };
        let stage = stage_name(kind).to_owned();
        if let Some(text) = text.as_ref().filter(|_| is_fault) {
            node.warn(format_args!("{}: its {stage} stage has failed, and {text}", self.name));
        }
        let trouble = text.map(|text| Trouble { stage, is_fault, stops_it, text });
        self.partition.note_trouble(kind, version, trouble);
    }
}
