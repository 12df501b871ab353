//! A leader's high watermark, and the changes of the ISR that it asks for.

use proptest::prelude::*;
use weirlog_cluster::Isr;
use weirlog_records::{NodeId, Offset};

use crate::support::{Left, World, ids};

const LAG_MS: u64 = 10_000;

/// Node 1, leading nodes 2 and 3.
struct Leader {
    world: World,
    isr: Isr,
    minimum: usize,
    now_ms: u64,
}

impl Leader {
    fn new(minimum: usize, committed: i64, end: i64) -> Leader {
        let world = World::with(3, &[1, 2, 3], &[("min.insync.replicas", &minimum.to_string())]);
        let isr = Isr::new(world.id(), NodeId(1), Offset(committed), Offset(end));
        let mut leader = Leader { world, isr, minimum, now_ms: 0 };
        leader.learn(|_| {});
        leader.write(end);
        leader
    }

    fn learn(&mut self, change: impl FnOnce(&mut World)) {
        change(&mut self.world);
        self.isr.assign(self.world.held(), self.world.0.brokers(), self.minimum, self.now_ms);
    }

    fn write(&mut self, end: i64) {
        self.isr.written(Offset(end), Offset(end), self.now_ms);
    }

    fn fetch(&mut self, node: i32, end: i64) {
        assert!(self.isr.fetched(NodeId(node), self.world.epoch(node), Offset(end), self.now_ms));
    }

    /// Has the controller answer the leader's request, and says whether there was one.
    fn ask(&mut self) -> bool {
        let change = self.isr.change(LAG_MS, self.now_ms);
        change.map(|change| self.learn(|world| world.change(change))).is_some()
    }

    fn high(&self) -> i64 {
        self.isr.high().0
    }
}

#[test]
fn the_watermark_stands_still_below_the_least_number_of_replicas() {
    let mut leader = Leader::new(2, 1, 1);
    leader.learn(|world| world.fence(&[2, 3]));
    leader.write(9);
    leader.learn(|world| world.restart(2, Left::Everything));
    leader.fetch(2, 5);
    assert_eq!((leader.isr.can_commit(0), leader.high()), (false, 1));
    assert!(leader.ask());
    assert_eq!((leader.isr.can_commit(0), leader.high()), (true, 5));
}

#[test]
fn the_watermark_moves_on_only_when_the_controller_has_let_a_slow_replica_go() {
    let mut leader = Leader::new(2, 0, 9);
    leader.fetch(2, 9);
    assert_eq!(leader.isr.change(LAG_MS, LAG_MS), None);
    let change = leader.isr.change(LAG_MS, LAG_MS + 1).unwrap();
    leader.fetch(2, 9);
    assert_eq!((&change.isr, leader.high()), (&ids(&[1, 2]), 0));
    assert_eq!(leader.isr.change(LAG_MS, LAG_MS + 2), None);
    assert_eq!(leader.isr.change(LAG_MS, 2 * LAG_MS).as_ref(), Some(&change), "it is sent again");
    leader.learn(|world| world.change(change));
    assert_eq!(leader.high(), 9);
}

#[test]
fn the_watermark_waits_for_a_joining_replica_until_it_is_refused() {
    let mut leader = Leader::new(2, 5, 5);
    leader.learn(|world| world.restart(3, Left::Everything));
    leader.fetch(3, 5);
    leader.write(9);
    leader.fetch(2, 9);
    leader.learn(|world| world.fence(&[3]));
    assert_eq!(leader.high(), 5);
    assert!(leader.ask());
    assert_eq!((&leader.world.held().isr, leader.high()), (&ids(&[1, 2]), 9));
}

#[test]
fn a_replica_joins_only_with_all_that_an_earlier_leader_may_have_committed() {
    let mut leader = Leader::new(2, 3, 7);
    leader.learn(|world| world.restart(3, Left::Everything));
    leader.fetch(3, 6);
    assert!(!leader.ask() && !leader.isr.is_established());
    leader.fetch(3, 7);
    leader.fetch(2, 7);
    assert!(leader.ask() && leader.isr.is_established());
    assert_eq!(leader.world.held().isr, ids(&[1, 2, 3]));
}

#[test]
fn a_fetch_from_a_process_that_was_replaced_counts_for_nothing() {
    let mut leader = Leader::new(2, 5, 5);
    let earlier = leader.world.epoch(3);
    leader.learn(|world| world.restart(3, Left::WhatWasSynced));
    leader.isr.fetched(NodeId(3), earlier, Offset(5), 0);
    assert!(!leader.ask());
    leader.fetch(3, 0);
    assert!(!leader.isr.fetched(NodeId(3), earlier, Offset(5), 0));
}

#[test]
fn followers_stay_while_idle_and_while_one_fetch_behind() {
    let mut leader = Leader::new(2, 0, 0);
    [2, 3].into_iter().for_each(|node| leader.fetch(node, 0));
    leader.now_ms = 100 * LAG_MS;
    for end in 1..10 {
        leader.write(end);
        assert!(leader.isr.can_commit(leader.now_ms) && !leader.ask());
        [2, 3].into_iter().for_each(|node| leader.fetch(node, end - 1));
        leader.now_ms += LAG_MS / 5;
    }
}

#[test]
fn a_follower_that_fetches_and_falls_ever_further_behind_leaves() {
    let mut leader = Leader::new(2, 0, 0);
    for step in 1..10 {
        leader.write(10 * step);
        leader.fetch(2, 10 * step);
        leader.fetch(3, step);
        leader.now_ms += LAG_MS / 5;
    }
    assert!(leader.ask());
    assert_eq!(leader.world.held().isr, ids(&[1, 2]));
}

#[test]
fn writes_are_refused_well_before_absent_followers_leave() {
    let mut leader = Leader::new(2, 0, 9);
    leader.now_ms = LAG_MS / 2;
    assert!(!leader.isr.can_commit(leader.now_ms) && !leader.ask());
    leader.fetch(2, 1);
    assert!(leader.isr.can_commit(leader.now_ms));
}

proptest! {
    #[test]
    fn the_watermark_is_the_highest_offset_that_all_in_sync_ever_held(
        reports in prop::collection::vec((0..3_usize, 0..100_i64), 0..30),
    ) {
        let (mut leader, mut ends, mut high) = (Leader::new(2, 0, 0), [0; 3], 0);
        leader.learn(|world| world.fence(&[3]));
        for (index, end) in reports {
            match index {
                0 => leader.isr.written(Offset(100), Offset(end), 0),
                _ => leader.fetch(index as i32 + 1, end),
            }
            ends[index] = end;
            high = high.max(ends[0].min(ends[1]));
            prop_assert_eq!(leader.high(), high);
        }
    }
}

#[test]
fn tombstones_wait_for_a_copy_until_it_ends_or_is_given_up() {
    let mut isr = Leader::new(2, 5, 5).isr;
    isr.compacted(NodeId(2), Offset(4), Offset(0));
    isr.copies_records(NodeId(3), 1000);
    assert_eq!(isr.compacted_everywhere(Offset(5), 2000), None);
    assert_eq!(isr.compacted_everywhere(Offset(5), 100_000), Some(Offset(0)));
    isr.compacted(NodeId(3), Offset(5), Offset(0));
    assert_eq!(isr.compacted_everywhere(Offset(5), 2000), Some(Offset(4)));
}

#[test]
fn a_follower_is_a_newcomer_from_its_first_request_until_it_joins_or_gives_up() {
    let mut leader = Leader::new(2, 5, 5);
    leader.learn(|world| world.fence(&[3]));
    leader.learn(|world| world.restart(3, Left::Everything));
    leader.fetch(2, 5);
    assert!(!leader.isr.has_newcomer(0));
    leader.isr.copies_records(NodeId(3), 0);
    assert_eq!([1000, 100_000].map(|now_ms| leader.isr.has_newcomer(now_ms)), [true, false]);
    leader.isr.compacted(NodeId(3), Offset(0), Offset(0));
    leader.fetch(3, 2);
    assert!(leader.isr.has_newcomer(0));
    leader.fetch(3, 5);
    assert!(leader.ask() && !leader.isr.has_newcomer(0));
}
