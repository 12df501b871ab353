//! Moves partitions between nodes, and changes who votes and who belongs. Each step may be repeated.

use std::sync::Arc;
use std::time::Duration;

use weirlog_cluster::{Command, Election, Move, Outcome, Refusal};
use weirlog_quorum::Error as QuorumError;
use weirlog_records::NodeId;

use super::{Failure, MoveReport, RemoveNode, SetVoter, StartMoves};
use crate::access::Caller;
use crate::node::{Node, ProposeError};
use crate::peers::CatchUp;

/// How long other nodes get to learn of a change. A dead one never will.
const SPREAD_WAIT: Duration = Duration::from_secs(2);

fn failure(error: QuorumError) -> Failure {
    match error {
        QuorumError::NotMember(_) | QuorumError::LastVoter(_) => {
            Failure::Invalid(error.to_string())
        }
        _ => Failure::Failed(error.to_string()),
    }
}

pub(super) async fn start_moves(
    caller: Arc<Caller>,
    StartMoves { leaving, bytes_per_second, dry_run }: StartMoves,
) -> Result<Vec<MoveReport>, Failure> {
    if bytes_per_second == Some(0) {
        return Err(Failure::Invalid("a throttle of 0 would stop every move".to_owned()));
    }
    let before = caller.node.current_metadata().await?;
    let command = leaving.map_or(Command::Rebalance, |node| Command::Decommission { node });
    // Tried first, so that a refusal leaves the throttle as it was.
    let mut outcome = before.rehearse(&command).map_err(ProposeError::from)?;
    if !dry_run {
        caller.propose(Command::ThrottleMoves { bytes_per_second }).await?;
        outcome = caller.propose(command).await?;
    }
    let Outcome::Moves(moves) = outcome else { unreachable!("a plan is answered with its moves") };
    let report = |Move { partition, to }| {
        Some(MoveReport {
            topic: before.topic_by_id(partition.topic)?.name.to_string(),
            partition: partition.index,
            from: before.assignment(partition)?.settled_replicas().to_vec(),
            to,
            progress: None,
        })
    };
    Ok(moves.into_iter().filter_map(report).collect())
}

pub(super) async fn finish_moves(caller: Arc<Caller>) -> Result<usize, Failure> {
    let node = &caller.node;
    let metadata = node.current_metadata().await?;
    if metadata.assignments().all(|(_, assignment)| assignment.reassignment.is_none()) {
        caller.propose(Command::ThrottleMoves { bytes_per_second: None }).await?;
    }
    let partitions = metadata.misplaced_leaders();
    let elect = Command::Elect { election: Election::Preferred, partitions };
    let Outcome::Each(verdicts) = caller.propose(elect).await? else {
        unreachable!("an election is answered for each partition")
    };
    node.catch_up_everywhere(Vec::new(), SPREAD_WAIT).await;
    Ok(verdicts.iter().flatten().count())
}

pub(super) async fn set_voter(caller: Arc<Caller>, request: SetVoter) -> Result<(), Failure> {
    let SetVoter { node, is_voter } = request;
    let change =
        caller.change(format!("make node {node} {} voter", if is_voter { "a" } else { "no" }));
    change.settle(caller.node.quorum.set_voter(node, is_voter).await).map_err(failure)
}

pub(super) async fn remove(caller: Arc<Caller>, request: RemoveNode) -> Result<(), Failure> {
    let change = caller.change(format!("remove node {}", request.node));
    change.settle(dismiss(&caller.node, request.node).await)
}

/// The vote goes first: a node stops once it is unregistered, and a voter that stops weakens the quorum.
async fn dismiss(node: &Arc<Node>, leaving: NodeId) -> Result<(), Failure> {
    if leaving == node.id {
        return Err(Failure::Failed(format!("node {leaving} cannot remove itself; ask another")));
    }
    let replicas = node.current_metadata().await?.replica_count(leaving);
    if replicas > 0 {
        return Err(
            ProposeError::from(Refusal::NodeHoldsReplicas { node: leaving, replicas }).into()
        );
    }
    match node.quorum.set_voter(leaving, false).await {
        Ok(()) | Err(QuorumError::NotMember(_)) => {}
        Err(error) => return Err(failure(error)),
    }
    match node.propose(Command::Unregister { node: leaving }).await {
        Ok(_) | Err(ProposeError::Refused(Refusal::UnknownNode { .. })) => {}
        Err(error) => return Err(error.into()),
    }
    // Out of the quorum it hears nothing more, and would not learn that it should stop.
    let revision = node.quorum.metadata().revision();
    let news = CatchUp { revision, topics: Vec::new(), patience: SPREAD_WAIT };
    let _ = node.ask(leaving, news, SPREAD_WAIT).await;
    node.quorum.remove(leaving).await.map_err(failure)
}
