//! When the controller fences a node, and when it lets one back in.

use std::ops::Range;

use weirlog_cluster::{Liveness, Sign, Status};
use weirlog_records::NodeId;

use crate::support::{Left, World};

const TIMEOUT_MS: u64 = 4000;

/// The controller of a cluster whose node 1 was last heard at time zero.
struct Controller(World, Liveness);

impl Controller {
    fn new() -> Controller {
        let mut controller = Controller(World::of(1), Liveness::default());
        controller.hear(Sign::Ready, 0);
        controller
    }

    fn hear(&mut self, sign: Sign, now_ms: u64) {
        self.1.heard(NodeId(1), self.0.epoch(1), sign, now_ms);
    }

    /// Acts throughout a time, and gives the node's status afterwards.
    fn act(&mut self, during_ms: Range<u64>) -> Status {
        let Controller(World(metadata), liveness) = self;
        for now_ms in during_ms.step_by(100) {
            for verdict in liveness.verdicts(metadata, TIMEOUT_MS, now_ms) {
                metadata.apply(verdict).unwrap();
            }
        }
        metadata.brokers()[&NodeId(1)].status
    }
}

#[test]
fn a_node_that_is_gone_is_fenced_at_once_and_let_in_only_when_ready() {
    let mut controller = Controller::new();
    for (now_ms, sign, status) in [
        (1, Sign::Gone, Status::Fenced),
        (2, Sign::Starting, Status::Fenced),
        (3, Sign::Ready, Status::Active),
    ] {
        controller.hear(sign, now_ms);
        assert_eq!(controller.act(now_ms..now_ms + 1), status);
    }
}

#[test]
fn a_silent_node_is_fenced_at_the_timeout_and_stays_so() {
    let mut controller = Controller::new();
    assert_eq!(controller.act(0..TIMEOUT_MS), Status::Active);
    for now_ms in TIMEOUT_MS..TIMEOUT_MS + 2 {
        assert_eq!(controller.act(now_ms..now_ms + 1), Status::Fenced);
    }
}

#[test]
fn a_controller_that_was_stalled_listens_before_it_fences() {
    for (answers, status) in [(true, Status::Active), (false, Status::Fenced)] {
        let mut controller = Controller::new();
        controller.act(0..2000);
        assert_eq!(controller.act(60_000..61_000), Status::Active);
        if answers {
            controller.hear(Sign::Ready, 61_000);
        }
        assert_eq!(controller.act(61_000..62_000), status);
    }
}

#[test]
fn the_death_of_an_earlier_process_is_not_held_against_its_successor() {
    let mut controller = Controller::new();
    controller.hear(Sign::Gone, 0);
    controller.0.restart(1, Left::WhatWasSynced);
    assert_eq!(controller.act(0..1000), Status::Active);
}
