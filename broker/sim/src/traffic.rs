//! What nodes send each other: fetches and their answers, shipments and their cursors.
//! A sender that hears nothing asks again, while the first message may still be on its way.

use std::rc::Rc;

use weirlog_records::{BrokerEpoch, LeaderEpoch, NodeId, PartitionId, Position};
use weirlog_server::partition::{News, PartitionError, Shipment, Supply, Want};

use crate::events::Life;
use crate::replica::Replica;
use crate::{Mark, Sim, short};

/// How long a leader holds a fetch for which it has no writes.
const POLL_MS: u64 = 500;
const TIMEOUT_MS: u64 = 900;
const RETRY_MS: u64 = 100;

/// A follower's fetch that has had no answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Asked {
    epoch: LeaderEpoch,
    at_ms: u64,
}

#[derive(Clone)]
pub(crate) struct Fetch {
    /// Where the answer goes. The leader does not look inside.
    follower: Rc<Replica>,
    epoch: BrokerEpoch,
    want: Want,
    asked: Asked,
}

impl Sim {
    /// Fetches, unless a fetch to the present leader is out and not overdue.
    pub(crate) fn keep_fetching(&mut self, replica: &Rc<Replica>) {
        let Some((leader, want)) = replica.partition.want() else { return };
        let is_pending = |asked: Asked| {
            asked.epoch == want.leader_epoch && self.now_ms < asked.at_ms + TIMEOUT_MS
        };
        if self.stalls_fetches || replica.asked.get().is_some_and(is_pending) {
            return;
        }
        let (node, id) = (replica.life.node, replica.partition.id());
        let asked = Asked { epoch: want.leader_epoch, at_ms: self.now_ms };
        replica.asked.set(Some(asked));
        let epoch = self.running(node).epoch.expect("only a registered node has replicas");
        let fetch = Fetch { follower: replica.clone(), epoch, want, asked };
        self.send(node, leader, move |sim, life| {
            let Some(replica) = sim.running(leader).replica(id) else { return };
            replica.fetches.borrow_mut().insert(node, fetch);
            sim.supply(&replica, node, None);
            if replica.fetches.borrow().contains_key(&node) {
                sim.after(POLL_MS, life, move |sim| sim.supply(&replica, node, Some(asked)));
            }
        });
    }

    pub(crate) fn feed_followers(&mut self, replica: &Rc<Replica>) {
        let (life, mut urgent) = (replica.life, Vec::new());
        let note = |node, is_urgent| {
            urgent.extend(
                (is_urgent && replica.fetches.borrow().contains_key(&node)).then_some(node),
            );
        };
        if replica.partition.visit_followers(note) {
            self.soon(life, move |sim| sim.report(life));
        }
        for follower in urgent {
            let replica = replica.clone();
            self.soon(life, move |sim| sim.supply(&replica, follower, None));
        }
    }

    /// Looks at a held fetch, and answers if there are writes or it is the one that has `expired`.
    fn supply(&mut self, replica: &Rc<Replica>, node: NodeId, expired: Option<Asked>) {
        let fetch = replica.fetches.borrow().get(&node).cloned();
        let Some(Fetch { follower, epoch, want, asked }) = fetch else { return };
        if expired.is_some_and(|expired| expired != asked) {
            return;
        }
        let (life, partition) = (replica.life, &replica.partition);
        let (committed, max_bytes) = (partition.committed(), self.random.pick(&[1, 500, 1 << 20]));
        let supply = partition.supply((node, epoch), want, max_bytes, self.now(life.node)).ok();
        let has_news = supply.as_ref().is_some_and(Supply::moves_the_log);
        if has_news || expired.is_some() || supply.is_some() && want.safe_end < want.end.offset {
            replica.fetches.borrow_mut().remove(&node);
            if let Some(supply) = supply {
                self.reply(life.node, follower.life, move |sim| {
                    sim.follow(follower, supply, asked)
                });
            }
        }
        if partition.committed() != committed {
            self.stir(replica);
        } else if partition.visit_followers(|_, _| {}) {
            self.soon(life, move |sim| sim.report(life));
        }
    }

    fn follow(&mut self, replica: Rc<Replica>, supply: Supply, asked: Asked) {
        if self.stalls_fetches {
            return;
        }
        let is_cut = supply.cuts_the_log();
        if is_cut {
            replica.partition.void_pending_work();
            self.wake(&replica);
            if replica.is_checkpointing.get() && replica.end().is_some() {
                return self.soon(replica.life, move |sim| sim.follow(replica, supply, asked));
            }
        }
        let before = replica.end();
        match self.write(&replica, |partition, pen, now| partition.follow(pen, &supply, now)) {
            Ok(()) => {}
            Err(error @ PartitionError::CommittedDiverged) => {
                panic!("G7: node {}, {}: {error}", replica.life.node, short(replica.partition.id()))
            }
            Err(PartitionError::NotLeader) => return,
            Err(error) if is_cut => return self.fail(&replica, error),
            Err(_) => return,
        }
        if let Some(end) = replica.end().filter(|end| Some(*end) != before) {
            let (verb, mark) = match supply.news {
                News::Diverged(_) => ("cuts", Some(Mark::Truncation)),
                News::Snapshot(_) => ("skips", Some(Mark::SnapshotTaken)),
                _ => ("follows", None),
            };
            self.note_on(&replica, format_args!("{verb} to {end}"));
            mark.inspect(|mark| self.mark(*mark));
        }
        if matches!(supply.news, News::Records(_)) && supply.size_bytes() > 0 {
            self.note_on(&replica, "takes compacted records");
            self.mark(Mark::CompactedRecordsCopied);
        }
        if let News::Ids { end, .. } = supply.news
            && supply.size_bytes() > 0
        {
            self.note_on(&replica, format_args!("takes the ids below {end}"));
            self.mark(Mark::IdsCopied);
        }
        if replica.asked.get() == Some(asked) {
            self.wait(
                &replica.clone(),
                |partition| Ok(!partition.awaits_sync()),
                move |sim, _| {
                    replica.asked.take();
                    sim.keep_fetching(&replica);
                },
            );
        }
    }

    pub(crate) fn start_couriers(&mut self, replica: &Rc<Replica>) {
        for destination in replica.partition.destinations() {
            let (node, now_ms) = (replica.life.node, self.now_ms);
            let shipped_ms = replica.shipped_ms.borrow().get(&destination).copied();
            if shipped_ms.is_some_and(|shipped_ms| now_ms < shipped_ms + TIMEOUT_MS) {
                continue;
            }
            let leader =
                self.running(node).view.assignment(destination).and_then(|held| held.leader);
            if let (Some(leader), Ok(Some(shipment))) =
                (leader, replica.partition.shipment(destination))
            {
                replica.shipped_ms.borrow_mut().insert(destination, now_ms);
                let source = replica.clone();
                self.send(node, leader, move |sim, life| {
                    sim.deliver(life, &shipment, source, now_ms)
                });
            }
        }
    }

    fn deliver(&mut self, life: Life, shipment: &Shipment, source: Rc<Replica>, shipped_ms: u64) {
        let destination = shipment.destination;
        let answer = move |sim: &mut Sim, cursor| {
            sim.reply(life.node, source.life, move |sim| {
                sim.confirm(source, destination, cursor, shipped_ms)
            });
        };
        let Some(replica) = self.running(life.node).replica(destination) else {
            return answer(self, None);
        };
        let Ok((cursor, receipt)) =
            self.write(&replica, |partition, pen, now| partition.deliver(pen, shipment, now))
        else {
            return answer(self, None);
        };
        self.note_on(&replica, format_args!("takes from {}: {receipt:?}", short(shipment.source)));
        if receipt.base == receipt.end {
            self.mark(Mark::RedeliverySkipped);
        }
        self.wait(
            &replica,
            move |partition| partition.is_settled(receipt, true),
            move |sim, progress| answer(sim, matches!(progress, Ok(true)).then_some(cursor)),
        );
    }

    fn confirm(
        &mut self,
        source: Rc<Replica>,
        to: PartitionId,
        cursor: Option<Position>,
        shipped_ms: u64,
    ) {
        if let Some(cursor) = cursor {
            source.partition.confirm(to, cursor);
        }
        self.after(if cursor.is_some() { 0 } else { RETRY_MS }, source.life, move |sim| {
            source
                .shipped_ms
                .borrow_mut()
                .retain(|other, at_ms| (*other, *at_ms) != (to, shipped_ms));
            sim.stir(&source);
        });
    }
}
