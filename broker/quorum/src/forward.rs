//! Gets the leader to do something, from any node. A command is sent again only when it surely was
//! not appended.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::Error;
use crate::local::{Local, Metrics};
use crate::message::{Answer, Ask, Contact, Request, Status};
use crate::seat::{self, Seat};
use crate::types::Reply;

/// How long a request may take, an election included.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// An attempt gets at least this long, so that a late one is not doomed to end in doubt.
const MIN_ATTEMPT: Duration = Duration::from_millis(750);

const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// How long a leader's answer is still awaited once another leads.
const LAST_WORD: Duration = Duration::from_millis(250);

impl Local {
    /// Returns once this node shows the effect.
    pub(crate) async fn ask(&self, ask: Ask) -> Result<Reply, Error> {
        let deadline = Instant::now() + PATIENCE;
        let Answer { index, reply } = self.ask_until(&ask, deadline).await?;
        // Nobody tells a removed node anything more.
        if matches!(ask, Ask::Remove(node) if node == seat::node(self.me())) {
            return Ok(reply);
        }
        let shows = |now: &Metrics| now.last_applied.map(|last| last.index) >= index;
        match self.wait_for(time_left(deadline), shows).await? {
            true => Ok(reply),
            false if matches!(ask, Ask::CommitIndex) => Err(Error::Behind(seat::node(self.me()))),
            false => Err(Error::NotShown),
        }
    }

    async fn ask_until(&self, ask: &Ask, deadline: Instant) -> Result<Answer, Error> {
        let mut failure = Error::NoLeader;
        while Instant::now() < deadline {
            let leader = self.last_leader();
            let attempt = match &leader {
                Some(leader) => self.attempt(leader, ask.clone(), time_left(deadline)).await,
                None => Err(Error::NotLeader),
            };
            match attempt {
                Err(Error::NotLeader) => {}
                Err(Error::InDoubt) if matches!(ask, Ask::CommitIndex) => {}
                Err(Error::InDoubt) if ask.is_repeatable() => failure = Error::InDoubt,
                settled => return settled,
            }
            let tried = leader.map(|leader| leader.seat);
            self.wait_for(RETRY_PAUSE, |now| now.current_leader != tried).await?;
        }
        Err(failure)
    }

    async fn attempt(&self, leader: &Contact, ask: Ask, limit: Duration) -> Result<Answer, Error> {
        let deadline = Instant::now() + limit;
        if leader.seat == self.me() {
            return timeout_at(deadline, self.lead(ask)).await.unwrap_or(Err(Error::InDoubt));
        }
        // A failed call does not say whether it arrived, so a dead leader is found out by one that
        // changes nothing.
        let status = self.network.call::<Status>(leader, Request::Status, MIN_ATTEMPT).await;
        let named =
            status.ok().filter(|status| status.seat == leader.seat).and_then(|it| it.leader);
        if named.is_none_or(|named| named.seat != leader.seat) {
            return Err(Error::NotLeader);
        }
        let deposed = async {
            self.wait(|now| now.current_leader.is_some_and(|seat| seat != leader.seat)).await?;
            sleep(LAST_WORD).await;
            Err(Error::InDoubt)
        };
        tokio::select! {
            answer = self.network.call(leader, Request::Ask(ask), time_left(deadline)) => {
                answer.unwrap_or(Err(Error::InDoubt))
            }
            failure = deposed => failure,
        }
    }

    /// The leader's side of a forwarded request.
    pub(crate) async fn answer_for(&self, from: Seat, ask: Ask) -> Result<Answer, Error> {
        if self.look(|now| now.state.is_leader() && now.membership_config.get_node(&from).is_none())
        {
            return Err(Error::NotMember(seat::node(from)));
        }
        match timeout_at(Instant::now() + PATIENCE, self.lead(ask)).await {
            // That this node has stopped must not read as if the asker had.
            Err(_) | Ok(Err(Error::ShutDown | Error::Failed { .. })) => Err(Error::InDoubt),
            Ok(answer) => answer,
        }
    }
}

fn time_left(deadline: Instant) -> Duration {
    deadline.duration_since(Instant::now()).max(MIN_ATTEMPT)
}
