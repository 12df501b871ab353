//! Finds the quorum and asks for a seat in it, or founds it.
//!
//! A founder seats every configured voter, the absent ones on vacant seats. So even if two nodes found
//! at once, their majorities share a node, and Raft lets only one of the two logs be committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::BasicNode;
use tokio::time::{Instant, sleep};

use crate::forward::PATIENCE;
use crate::local::{Local, Metrics, leads};
use crate::message::{Contact, Join, Request, Status};
use crate::seat;
use crate::{Cluster, Error};

const POLL_PAUSE: Duration = Duration::from_millis(100);
const POLL_TIMEOUT: Duration = Duration::from_secs(2);
const SEATED_PAUSE: Duration = Duration::from_secs(1);

/// Unless several voters are configured and all answer, an existing quorum gets this long to show
/// itself. That is enough for one that has lost its leader to call on this node.
const FOUNDING_DELAY: Duration = Duration::from_secs(3);

const WARN_EVERY: Duration = Duration::from_secs(10);

/// Runs until Raft stops.
pub(crate) async fn run(local: Arc<Local>, cluster: Arc<Cluster>) -> Result<(), Error> {
    let mut joiner =
        Joiner { local: &local, cluster: &cluster, was_member: false, foundable_since: None };
    tokio::select! {
        joined = joiner.join() => joined?,
        seated = local.wait(|now| is_seated(&local, now)) => seated?,
    }
    // A node that was wiped or has moved learns from these calls where the quorum is.
    while !local.wait_for(SEATED_PAUSE, |_| false).await? {
        if local.live_leader().is_none() {
            poll(&local, &cluster).await;
        }
    }
    Ok(())
}

/// Whether the quorum has this node just as it was started, so that there is nothing to ask for.
fn is_seated(local: &Local, now: &Metrics) -> bool {
    let (me, membership) =
        (local.network.own_contact(), now.committed_membership_config.membership());
    (leads(now) || local.led_at.lock().is_some())
        && seat::held_by(membership, seat::node(me.seat)).eq([me.seat])
        && membership.get_node(&me.seat).is_some_and(|recorded| recorded.addr == me.address)
        && (seat::votes(membership, me.seat) || !local.wants_vote())
}

struct Joiner<'a> {
    local: &'a Local,
    cluster: &'a Cluster,
    was_member: bool,
    foundable_since: Option<Instant>,
}

impl Joiner<'_> {
    async fn join(&mut self) -> Result<(), Error> {
        let mut warned_at = Instant::now();
        while let Some(obstacle) = self.try_once().await? {
            if warned_at.elapsed() > WARN_EVERY {
                tracing::warn!("this node has yet to join the metadata quorum: {obstacle}");
                warned_at = Instant::now();
            }
            sleep(POLL_PAUSE).await;
        }
        Ok(())
    }

    /// Says what still stands in the way.
    async fn try_once(&mut self) -> Result<Option<String>, Error> {
        let local = self.local;
        let mut statuses = vec![local.status().await?];
        let mut failures = Vec::new();
        if statuses[0].leader.is_none() {
            for answer in poll(local, self.cluster).await {
                answer.map_or_else(|failure| failures.push(failure), |it| statuses.push(it));
            }
        }
        let Some(leader) = statuses.iter().find_map(|status| status.leader.as_ref()) else {
            self.found(&statuses).await?;
            failures.insert(0, "no leader was found; start a majority of --voters".to_owned());
            return Ok(Some(failures.join("; ")));
        };
        self.foundable_since = None;
        self.was_member |= local.led_at.lock().is_some();
        let join = Join { was_member: self.was_member, wants_vote: local.wants_vote() };
        let answer = if leader.seat == local.me() {
            Ok(local.admit(leader, join).await)
        } else {
            local.network.call(leader, Request::Join(join), PATIENCE).await
        };
        Ok(match answer {
            Ok(Ok(()) | Err(Error::NotMember(_))) => None,
            Ok(Err(error)) => Some(format!("node {} says: {error}", seat::node(leader.seat))),
            Err(failure) => Some(failure),
        })
    }

    /// Founds the quorum, if there is none and it falls to this node.
    async fn found(&mut self, statuses: &[Status]) -> Result<(), Error> {
        let voters = &self.cluster.voters;
        let present: BTreeMap<_, _> = statuses
            .iter()
            .map(|status| (seat::node(status.seat), status))
            .filter(|(node, _)| voters.contains_key(node))
            .collect();
        if statuses.iter().any(|status| status.is_founded) || present.len() <= voters.len() / 2 {
            self.foundable_since = None;
            return Ok(());
        }
        let waited = self.foundable_since.get_or_insert_with(Instant::now).elapsed();
        let is_due = waited >= FOUNDING_DELAY || voters.len() > 1 && present.len() == voters.len();
        let founder = present.values().find(|status| status.can_found);
        if !is_due || founder.is_none_or(|founder| founder.seat != self.local.me()) {
            return Ok(());
        }
        let seats = voters.iter().map(|(&node, address)| {
            let seat = present.get(&node).map_or(seat::vacant(node), |status| status.seat);
            (seat, BasicNode::new(address))
        });
        // It is refused if another founder has reached this node first, which is as good.
        let founded = self.local.raft.initialize(seats.collect::<BTreeMap<_, _>>()).await;
        founded.err().and_then(|error| error.into_fatal()).map_or(Ok(()), |fatal| Err(fatal.into()))
    }
}

/// Asks every node that may know of the quorum, until one names a leader.
async fn poll(local: &Local, cluster: &Cluster) -> Vec<Result<Status, String>> {
    let mut contacts = local.network.heard();
    contacts.extend(
        cluster
            .voters
            .iter()
            .map(|(&node, address)| Contact { seat: seat::vacant(node), address: address.clone() }),
    );
    let membership = local.look(|now| now.membership_config.clone());
    contacts.extend(
        membership.voter_ids().map(|seat| local.network.contact(seat, membership.get_node(&seat))),
    );
    let distinct: BTreeMap<_, _> = contacts
        .iter()
        .map(|contact| ((seat::node(contact.seat), &contact.address), contact))
        .filter(|((node, _), _)| *node != seat::node(local.me()))
        .collect();
    let mut calls = FuturesUnordered::new();
    for contact in distinct.into_values() {
        calls.push(local.network.call::<Status>(contact, Request::Status, POLL_TIMEOUT));
    }
    let mut answers = Vec::new();
    while let Some(answer) = calls.next().await {
        let names_leader = answer.as_ref().is_ok_and(|status| status.leader.is_some());
        answers.push(answer);
        if names_leader {
            break;
        }
    }
    answers
}
