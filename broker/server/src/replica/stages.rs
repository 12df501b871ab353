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
use crate::node::{Node, Positions};
use crate::partition::Trouble;
use crate::partition::{Haste, PartitionError};

/// How long a node may take to act on a choice that it has had committed.
const VIEW_WAIT: Duration = Duration::from_secs(10);

/// What came of a pass of the compaction stage.
pub(crate) struct Judged {
    /// It judged every record below this offset.
    pub end: Offset,
    pub remark: Option<Trouble>,
}

impl Trouble {
    /// Something to know of a pass that ran.
    pub(crate) fn remark(stage: Kind, text: String) -> Trouble {
        Trouble { stage: stage_name(stage).to_owned(), is_fault: false, stops_it: false, text }
    }

    /// Why a pass deleted nothing, unless it only has to be tried again.
    pub(crate) fn of(stage: Kind, error: &WaitError) -> Option<Trouble> {
        use PartitionError::{Busy, NotLeader, StageFault};
        match error {
            WaitError::TimedOut | WaitError::Partition(NotLeader | Busy(_)) => None,
            WaitError::Partition(error) => Some(Trouble {
                is_fault: matches!(error, StageFault(_)),
                stops_it: true,
                ..Trouble::remark(stage, error.to_string())
            }),
        }
    }
}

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
    pub async fn sift(
        self: &Arc<Self>,
        node: &Arc<Node>,
        haste: Haste,
    ) -> Result<Option<Judged>, WaitError> {
        let _turn = self.sifting.lock().await;
        let version = self.version(node);
        let outcome = self.run_sifting(node, haste).await;
        if let Some(outcome) = outcome.as_ref().map(Option::as_ref).transpose() {
            self.note(node, (Kind::Compaction, version), outcome.map(|it| it.remark.clone()));
        }
        outcome
    }

    async fn run_sifting(
        self: &Arc<Self>,
        node: &Arc<Node>,
        haste: Haste,
    ) -> Result<Option<Judged>, WaitError> {
        if haste != Haste::WhenDue {
            self.compact_fully(node, Offset(0)).await?;
        }
        let Some(pass) = self.partition.due_sifting(haste, node.now())? else { return Ok(None) };
        let (replica, pace) = (self.clone(), node.pace());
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
        let remark = findings.remark().map(|text| Trouble::remark(Kind::Compaction, text));
        Ok(Some(Judged { end: pass.end(), remark }))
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
        outcome: Result<Option<Trouble>, &WaitError>,
    ) {
        let trouble = match outcome.map_err(|error| Trouble::of(kind, error)) {
            Err(None) => return,
            Ok(trouble) | Err(trouble) => trouble,
        };
        if let Some(Trouble { stage, text, is_fault: true, .. }) = &trouble {
            node.warn(format_args!("{}: its {stage} stage has failed, and {text}", self.name));
        }
        self.partition.note_trouble(kind, version, trouble);
    }
}
