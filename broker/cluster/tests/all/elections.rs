//! Who leads as nodes fail and return.

use weirlog_cluster::{
    Command, Damage, Election, IsrChange, LogReport, Refusal, Registration, Status,
};
use weirlog_records::{LeaderEpoch, NodeId, Offset, Position};

use crate::support::{Left, World, ids};

fn three() -> World {
    World::with(3, &[1, 2, 3], &[])
}

fn elect(world: &mut World, election: Election) -> Result<(), Refusal> {
    world.each(Command::Elect { election, partitions: vec![world.id()] })
}

fn log_report(world: &World, node: i32, epoch: i32, offset: i64) -> Command {
    let end = Position { epoch: LeaderEpoch(epoch), offset: Offset(offset) };
    let log = LogReport { partition: world.id(), leader_epoch: world.held().leader_epoch, end };
    Command::ReportLogs { node: NodeId(node), epoch: world.epoch(node), logs: vec![log] }
}

fn report(world: &mut World, node: i32, epoch: i32, offset: i64) {
    world.0.apply(log_report(world, node, epoch, offset)).unwrap();
}

/// Nodes 1 and 2 were the last that were eligible, and every node has come back from a power cut.
fn after_a_power_cut() -> World {
    let mut world = three();
    world.fence(&[3, 2, 1]);
    (1..=3).for_each(|node| world.restart(node, Left::WhatWasSynced));
    world
}

#[test]
fn fencing_a_leader_elects_the_next_in_sync_and_fencing_a_follower_elects_nobody() {
    let mut world = three();
    world.fence(&[2]);
    assert_eq!((world.leader(), world.held().leader_epoch.0), (Some(1), 0));
    world.fence(&[1]);
    assert_eq!((world.leader(), world.held().leader_epoch.0), (Some(3), 1));
    assert_eq!(world.held().isr, ids(&[3]));
}

#[test]
fn the_preferred_leader_returns_only_once_it_is_in_sync() {
    let mut world = three();
    assert_eq!(elect(&mut world, Election::Preferred), Err(Refusal::ElectionNotNeeded));
    world.restart(1, Left::Everything);
    assert_eq!(elect(&mut world, Election::Preferred), Err(Refusal::PreferredLeaderNotInSync));
    assert_eq!(world.0.misplaced_leaders(), []);
    world.catch_up(1);
    assert_eq!((world.leader(), world.0.misplaced_leaders()), (Some(2), vec![world.id()]));
    assert_eq!(elect(&mut world, Election::Preferred), Ok(()));
    assert_eq!((world.leader(), world.held().leader_epoch.0), (Some(1), 2));
}

#[test]
fn a_verdict_on_a_process_that_has_stopped_or_been_replaced_is_refused() {
    let mut world = three();
    let (node, epoch) = (NodeId(1), world.epoch(1));
    world.set(1, Status::Stopped).unwrap();
    assert_eq!(world.set(1, Status::Active), Err(Refusal::StaleNode { node }));
    world.restart(1, Left::Everything);
    let late = Command::SetStatus { node, epoch, status: Status::Fenced };
    assert_eq!(world.0.apply(late), Err(Refusal::StaleNode { node }));
}

#[test]
fn a_replica_is_eligible_only_if_it_left_after_the_watermark_had_stopped() {
    let mut world = three();
    world.fence(&[3, 2, 1]);
    world.set(3, Status::Active).unwrap();
    assert_eq!((world.leader(), &world.held().elr), (None, &ids(&[2, 1])));
    world.set(2, Status::Active).unwrap();
    assert_eq!((world.leader(), &world.held().elr), (Some(2), &ids(&[1])));
    world.catch_up(3);
    assert_eq!(world.held().elr, []);
}

#[test]
fn a_lone_leader_that_lost_writes_yields_to_an_eligible_replica() {
    for left in [Left::WhatWasSynced, Left::Nothing] {
        let mut world = three();
        world.fence(&[3, 2, 1]);
        world.restart(1, left);
        report(&mut world, 1, 0, 99);
        assert_eq!(world.leader(), None);
        world.restart(2, Left::Everything);
        assert_eq!((world.leader(), &world.held().isr), (Some(2), &ids(&[2])));
    }
}

#[test]
fn a_clean_stop_vouches_for_one_start_only() {
    let mut world = three();
    world.fence(&[3, 2, 1]);
    let (stopped_cleanly, storage) = (Some(world.epoch(1)), world.0.brokers()[&NodeId(1)].storage);
    for leader in [Some(1), None] {
        world.admit(Registration { stopped_cleanly, storage, ..world.registration(1) });
        assert_eq!(world.leader(), leader);
    }
}

#[test]
fn with_no_trusted_replica_the_highest_log_leads_once_all_have_reported() {
    for (epoch, offset, leader) in [(4, 9, 1), (4, 11, 2), (5, 2, 2), (3, 99, 1)] {
        let mut world = after_a_power_cut();
        report(&mut world, 3, 9, 999);
        report(&mut world, 1, 4, 10);
        assert_eq!(world.leader(), None);
        report(&mut world, 2, epoch, offset);
        assert_eq!((world.leader(), &world.held().isr), (Some(leader), &ids(&[leader])));
    }
}

#[test]
fn a_report_is_void_once_its_replica_has_crashed_or_failed_again() {
    let crash: fn(&mut World) = |world| world.restart(1, Left::WhatWasSynced);
    let fail: fn(&mut World) = |world| {
        world.0.apply(Command::ReplicaFailed { node: NodeId(1), partition: world.id() }).unwrap();
    };
    for mishap in [crash, fail] {
        let mut world = after_a_power_cut();
        let delayed = log_report(&world, 1, 0, 10);
        report(&mut world, 1, 0, 10);
        mishap(&mut world);
        let _ = world.0.apply(delayed);
        report(&mut world, 2, 0, 8);
        assert_eq!(world.leader(), None);
        report(&mut world, 1, 0, 5);
        assert_eq!(world.leader(), Some(2));
    }
}

#[test]
fn a_wiped_node_is_not_waited_for_and_cannot_displace_a_running_one() {
    let mut world = after_a_power_cut();
    report(&mut world, 2, 0, 8);
    let rival = Command::Register(world.registration(1));
    assert_eq!(world.0.apply(rival), Err(Refusal::NodeIdInUse { node: NodeId(1) }));
    world.fence(&[1]);
    assert_eq!(world.leader(), None);
    world.restart(1, Left::Nothing);
    assert_eq!(world.leader(), Some(2));
}

#[test]
fn a_stale_replica_leads_only_by_an_unclean_election() {
    for (allowed, leader) in [("false", None), ("true", Some(3))] {
        let mut world = World::with(3, &[1, 2, 3], &[("unclean.leader.election.enable", allowed)]);
        world.fence(&[3, 2, 1]);
        assert_eq!(elect(&mut world, Election::Unclean), Err(Refusal::NoReplicaActive));
        world.set(3, Status::Active).unwrap();
        assert_eq!(world.leader(), leader);
        let expected = leader.map_or(Ok(()), |_| Err(Refusal::ElectionNotNeeded));
        assert_eq!(elect(&mut world, Election::Unclean), expected);
        assert_eq!((world.leader(), &world.held().elr), (Some(3), &vec![]));
    }
}

#[test]
fn a_delayed_isr_change_that_names_a_node_wiped_since_is_refused() {
    let mut world = three();
    world.restart(3, Left::Everything);
    let delayed = world.joining(world.id(), 3);
    world.fence(&[3]);
    world.restart(3, Left::Nothing);
    assert_eq!(world.held().version, delayed.version, "only the node's epoch can tell");
    world.change(delayed.clone());
    assert_eq!(world.held().isr, ids(&[1, 2]));
    assert!(world.held().version > delayed.version, "the leader learns of the refusal");
    world.catch_up(3);
    assert_eq!(world.held().isr, ids(&[1, 2, 3]));
}

#[test]
fn a_deposed_leader_cannot_change_the_isr() {
    let mut world = three();
    let (partition, version) = (world.id(), world.held().version);
    world.0.apply(Command::ReplicaFailed { node: NodeId(1), partition }).unwrap();
    world.change(IsrChange { partition, version, isr: ids(&[3]), joining: None });
    assert_eq!((world.leader(), &world.held().isr), (Some(2), &ids(&[2, 3])));
}

fn damage(world: &mut World, node: i32) {
    let (node, partition) = (NodeId(node), world.id());
    let damage = Damage { what: "a flip".into(), committed: Offset(8) };
    world.0.apply(Command::ReplicaDamaged { node, partition, damage }).unwrap();
}

fn mend(world: &mut World, node: i32, is_empty: bool) {
    let (node, partition) = (NodeId(node), world.id());
    world.0.apply(Command::ReplicaMended { node, partition, is_empty }).unwrap();
}

#[test]
fn a_damaged_replica_stops_leading_and_rejoins_only_once_it_is_mended() {
    let mut world = three();
    damage(&mut world, 1);
    world.catch_up(1);
    assert_eq!((world.leader(), &world.held().isr), (Some(2), &ids(&[2, 3])));
    mend(&mut world, 1, true);
    world.catch_up(1);
    assert_eq!(world.held().isr.len(), 3);
}

#[test]
fn a_damaged_replica_is_not_waited_for_and_wins_no_unclean_election() {
    let mut world = after_a_power_cut();
    damage(&mut world, 1);
    report(&mut world, 2, 0, 8);
    assert_eq!(world.leader(), Some(2));

    let mut world = World::with(1, &[1], &[("unclean.leader.election.enable", "true")]);
    damage(&mut world, 1);
    assert_eq!(world.leader(), None);
}

#[test]
fn a_replica_that_lacks_what_a_damaged_one_had_committed_leads_only_by_an_unclean_election() {
    let mut world = after_a_power_cut();
    damage(&mut world, 1);
    report(&mut world, 2, 0, 7);
    assert_eq!(world.leader(), None);
    elect(&mut world, Election::Unclean).unwrap();
    assert_eq!(world.leader(), Some(2));
}

#[test]
fn an_only_replica_leads_again_once_its_files_are_put_back() {
    let mut world = World::with(1, &[1], &[]);
    damage(&mut world, 1);
    report(&mut world, 1, 0, 8);
    assert_eq!(world.leader(), None);
    mend(&mut world, 1, false);
    report(&mut world, 1, 0, 8);
    assert_eq!(world.leader(), Some(1));
}

#[test]
fn a_node_with_a_full_disk_leaves_only_an_isr_that_can_spare_it() {
    let mut world = three();
    for node in [1, 2] {
        let partitions = vec![world.id()];
        world.0.apply(Command::StepAside { node: NodeId(node), partitions }).unwrap();
        assert_eq!((world.leader(), &world.held().isr), (Some(2), &ids(&[2, 3])));
    }
}
