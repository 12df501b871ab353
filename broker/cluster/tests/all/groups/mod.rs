//! Consumer groups, on a clock and a log that the test drives.

mod model;
mod offsets;
mod rebalances;
mod records;
mod static_members;

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use weirlog_cluster::coordination::*;
use weirlog_cluster::groups::*;
use weirlog_cluster::settings::NodeConfig;
use weirlog_records::{Batch, LeaderEpoch, Offset, PartitionIndex, Timestamp, TopicId};

const SESSION_MS: u64 = 10_000;
const REBALANCE_MS: u64 = 60_000;
const MINUTE_MS: u64 = 60_000;

/// The coordinator of the group `g`.
struct Scene {
    groups: Groups,
    config: NodeConfig,
    now_ms: u64,
    /// Whether every write is committed at once.
    is_prompt: bool,
    log: Vec<Vec<u8>>,
    deleted: Vec<TopicId>,
    tickets: u64,
    answers: BTreeMap<Ticket, Answer>,
    events: Vec<Event>,
}

/// A consumer of the topic `t`, which gets the id `c-NAME`.
fn newcomer(name: &str) -> Join {
    let profile = Profile {
        client_id: "c".into(),
        session_timeout_ms: SESSION_MS as i32,
        rebalance_timeout_ms: REBALANCE_MS as i32,
        protocols: vec![("range".into(), subscription("t"))],
        ..Profile::default()
    };
    Join { nonce: name.into(), protocol_type: "consumer".into(), profile, ..Join::default() }
}

fn returning(id: &str) -> Join {
    Join { member_id: id.into(), ..newcomer("") }
}

fn speaking(mut join: Join, protocols: &[&str]) -> Join {
    join.profile.protocols =
        protocols.iter().map(|name| (name.to_string(), subscription("t"))).collect();
    join
}

fn subscription(topic: &str) -> Bytes {
    let mut bytes = vec![0, 0, 0, 0, 0, 1];
    bytes.put_i16(topic.len() as i16);
    bytes.put_slice(topic.as_bytes());
    bytes.into()
}

fn claim(member_id: &str, generation: i32) -> Claim<'_> {
    Claim { member_id, instance_id: None, generation }
}

fn key(topic: &str, index: i32) -> OffsetKey {
    OffsetKey { topic: topic.into(), index: PartitionIndex(index) }
}

fn topic_id(topic: &str) -> TopicId {
    TopicId([topic.as_bytes()[0]; 16])
}

impl Scene {
    fn new(settings: &[(&str, &str)]) -> Scene {
        let quick = [
            ("group.initial.rebalance.delay.ms", "0"),
            ("offsets.retention.minutes", "10"),
            ("offsets.retention.check.interval.ms", "60000"),
        ];
        let settings = quick.iter().chain(settings).map(|&(name, to)| (name.into(), to.into()));
        let config = NodeConfig::resolve(&settings.collect()).unwrap();
        let (log, deleted, answers, events) = Default::default();
        let mut groups = Groups::new(config);
        groups.set_max_batch_bytes(1 << 20);
        Scene {
            groups,
            config,
            now_ms: 0,
            is_prompt: true,
            log,
            deleted,
            tickets: 0,
            answers,
            events,
        }
    }

    /// A stable group in generation 1, led by the first. Each member is assigned its own id.
    fn stable(settings: &[(&str, &str)], joins: impl IntoIterator<Item = Join>) -> Scene {
        let mut scene = Scene::new(settings);
        let tickets: Vec<_> = joins.into_iter().map(|join| scene.join(join)).collect();
        scene.pass(0);
        let ids: Vec<_> =
            tickets.into_iter().map(|it| scene.joined(it).unwrap().member_id).collect();
        let shares: Vec<_> = ids.iter().map(|id| (&**id, id.as_bytes())).collect();
        for id in &ids {
            let ticket = scene.sync(claim(id, 1), &shares);
            assert_eq!(scene.synced(ticket).unwrap(), id.as_bytes());
        }
        scene
    }

    fn pair() -> Scene {
        Scene::stable(&[], [newcomer("a"), newcomer("b")])
    }

    fn now(&self) -> Time {
        Time { wall: Timestamp(self.now_ms as i64), monotonic_ms: self.now_ms }
    }

    fn ask<T>(&mut self, ask: impl FnOnce(&mut Groups, Ticket, Time) -> T) -> (T, Ticket) {
        self.tickets += 1;
        let (ticket, now) = (Ticket(self.tickets), self.now());
        let outcome = ask(&mut self.groups, ticket, now);
        self.settle();
        (outcome, ticket)
    }

    fn settle(&mut self) {
        while self.is_prompt && self.groups.has_write() {
            let batch = self.send();
            self.land(batch);
        }
        for output in self.groups.take_outputs() {
            match output {
                Output::Answer(ticket, answer) => {
                    assert!(self.answers.insert(ticket, answer).is_none())
                }
                Output::Notice(_, event) => self.events.push(event),
            }
        }
    }

    fn send(&mut self) -> Vec<u8> {
        match self.groups.next_write(self.now().wall) {
            Some(Outgoing::Batch(batch, _)) => batch,
            other => panic!("no batch waits to be written, but {other:?}"),
        }
    }

    fn land(&mut self, batch: Vec<u8>) {
        self.log.push(batch);
        self.groups.written(Ok(()), self.now());
        self.settle();
    }

    /// Commits all that waits, and all that follows.
    fn flush(&mut self) {
        self.is_prompt = true;
        self.settle();
    }

    fn refuse(&mut self) {
        self.send();
        self.groups.written(Err(Setback::Unavailable), self.now());
        self.settle();
    }

    /// Lets time pass, and ticks only when the groups ask for it.
    fn pass(&mut self, ms: u64) {
        let until_ms = self.now_ms + ms;
        while let Some(tick_ms) = self.groups.next_tick_ms().filter(|ms| *ms <= until_ms) {
            self.now_ms = self.now_ms.max(tick_ms);
            let now = self.now();
            self.groups.tick(|id| self.deleted.contains(&id), now);
            self.settle();
        }
        self.now_ms = until_ms;
    }

    /// The same, while a member sends heartbeats.
    fn pass_beating(&mut self, ms: u64, claim: Claim<'_>) {
        for _ in 0..ms / 1000 {
            let outcome = self.heartbeat(claim);
            assert!(
                matches!(outcome, Ok(()) | Err(GroupError::RebalanceInProgress)),
                "{outcome:?}"
            );
            self.pass(1000);
        }
    }

    /// What the next coordinator would make of the log.
    fn replayed(&self) -> Groups {
        let (mut groups, mut scratch) = (Groups::new(self.config), Vec::new());
        for batch in &self.log {
            for record in Batch::parse(batch).unwrap().records(&mut scratch, usize::MAX).unwrap() {
                groups.replay(&record.unwrap().body, None).unwrap();
            }
        }
        groups.resume(self.now());
        groups
    }

    fn fail_over(&mut self) {
        self.groups = self.replayed();
    }

    fn join(&mut self, join: Join) -> Ticket {
        self.ask(|groups, ticket, now| groups.join("g", join, ticket, now)).1
    }

    fn join_now(&mut self, join: Join) -> Result<Joined, GroupError> {
        let ticket = self.join(join);
        self.joined(ticket)
    }

    fn sync(&mut self, claim: Claim<'_>, shares: &[(&str, &[u8])]) -> Ticket {
        let sync =
            Sync { claim, protocol_type: None, protocol: None, assignments: shares.to_vec() };
        self.ask(|groups, ticket, now| groups.sync("g", sync, ticket, now)).1
    }

    fn heartbeat(&mut self, claim: Claim<'_>) -> Result<(), GroupError> {
        self.ask(|groups, _, now| groups.heartbeat("g", claim, now)).0
    }

    fn leave(&mut self, id: &str, instance_id: Option<&str>) -> Result<(), GroupError> {
        self.ask(|groups, _, now| groups.leave("g", &[(id, instance_id)], now)).0[0]
    }

    fn offset_now(&self, topic: &str, offset: i64) -> Committed {
        Committed {
            topic_id: Some(topic_id(topic)),
            offset: Offset(offset),
            leader_epoch: LeaderEpoch(-1),
            metadata: String::new(),
            at: self.now().wall,
            expires_at: None,
        }
    }

    fn commit_all(
        &mut self,
        claim: Claim<'_>,
        offsets: Vec<(OffsetKey, Committed)>,
    ) -> Result<(Vec<Result<(), GroupError>>, Ticket), GroupError> {
        let (verdicts, ticket) = self.ask(|groups, ticket, now| {
            groups.commit("g", Commit { claim, offsets, transaction: None }, ticket, now)
        });
        Ok((verdicts?, ticket))
    }

    /// Commits for partition 0.
    fn commit(&mut self, claim: Claim<'_>, topic: &str, offset: i64) -> Result<Ticket, GroupError> {
        Ok(self.commit_all(claim, vec![(key(topic, 0), self.offset_now(topic, offset))])?.1)
    }

    fn delete(&mut self) -> Result<Ticket, GroupError> {
        let (outcome, ticket) = self.ask(|groups, ticket, now| groups.delete("g", ticket, now));
        outcome.map(|()| ticket)
    }

    fn offset(&self, topic: &str) -> Option<i64> {
        self.groups.offset("g", &key(topic, 0)).map(|committed| committed.offset.0)
    }

    fn state(&self) -> Option<State> {
        self.groups.describe("g").map(|group| group.state)
    }

    fn members(&self) -> Vec<String> {
        self.groups.describe("g").unwrap().members.into_iter().map(|member| member.id).collect()
    }

    fn waits(&self, ticket: Ticket) -> bool {
        !self.answers.contains_key(&ticket)
    }

    #[track_caller]
    fn joined(&self, ticket: Ticket) -> Result<Joined, GroupError> {
        match self.answers.get(&ticket) {
            Some(Answer::Join(answer)) => answer.clone().map_err(|refusal| refusal.error),
            other => panic!("the join has {other:?}"),
        }
    }

    #[track_caller]
    fn synced(&self, ticket: Ticket) -> Result<Bytes, GroupError> {
        match self.answers.get(&ticket) {
            Some(Answer::Sync(answer)) => answer.clone().map(|synced| synced.assignment),
            other => panic!("the sync has {other:?}"),
        }
    }

    #[track_caller]
    fn written(&self, ticket: Ticket) -> Result<(), GroupError> {
        match self.answers.get(&ticket) {
            Some(Answer::Write(answer)) => *answer,
            other => panic!("the write has {other:?}"),
        }
    }
}
