//! Commands in which each partition succeeds or fails by itself.

use std::time::Duration;

use weirlog_cluster::{Assignment, Command, Metadata, Outcome};
use weirlog_records::{PartitionId, PartitionIndex};

use super::{ApiError, Call};
use crate::node::Absent;

/// How long an answer waits for the other nodes to show the change.
const SPREAD_WAIT: Duration = Duration::from_secs(1);

pub(super) fn find<'m>(
    metadata: &'m Metadata,
    topic: &str,
    index: i32,
) -> Result<(PartitionId, &'m Assignment), ApiError> {
    let topic = metadata.topic(topic).ok_or(Absent::Unknown)?.id;
    let id = PartitionId { topic, index: PartitionIndex(index) };
    Ok((id, metadata.assignment(id).ok_or(Absent::Unknown)?))
}

/// Proposes one command for those of `wanted` that have not failed yet, and answers for all in order.
pub(super) async fn propose<T: Clone>(
    call: &Call,
    wanted: Vec<Result<T, ApiError>>,
    command: impl FnOnce(Vec<T>) -> Command,
) -> Result<Vec<Result<(), ApiError>>, ApiError> {
    let (sound, mut verdicts): (Vec<T>, _) =
        (wanted.iter().flatten().cloned().collect(), Vec::new());
    if !sound.is_empty()
        && let Outcome::Each(each) = call.caller.propose(command(sound)).await?
    {
        verdicts = each;
        call.node.catch_up_everywhere(Vec::new(), SPREAD_WAIT).await;
    }
    let mut verdicts = verdicts.into_iter();
    let mut answer = |_| Ok(verdicts.next().expect("a command answers for each partition")?);
    Ok(wanted.into_iter().map(|one| one.and_then(&mut answer)).collect())
}
