//! Where partitions are placed, and how they move.

use std::collections::BTreeSet;

use weirlog_cluster::{Command, Outcome, Refusal};
use weirlog_records::NodeId;

use crate::support::{World, ids};

/// Has every new replica catch up.
fn finish(world: &mut World) {
    for (id, held) in world.0.clone().assignments() {
        for node in held.reassignment.iter().flat_map(|reassignment| reassignment.adding()) {
            world.change(world.joining(id, node.0));
        }
    }
    assert!(world.0.assignments().all(|(_, held)| held.reassignment.is_none()));
}

/// Each node's replicas and preferred leaderships.
fn load(world: &World) -> Vec<(usize, usize)> {
    let led = |node| world.0.assignments().filter(|(_, held)| held.replicas[0] == node).count();
    world.0.brokers().keys().map(|node| (world.0.replica_count(*node), led(*node))).collect()
}

fn fewest_racks(world: &World) -> usize {
    let rack = |node| &world.0.brokers()[node].endpoint.rack;
    let racks = world.0.assignments().map(|(_, held)| held.replicas.iter().map(rack));
    racks.map(|racks| racks.collect::<BTreeSet<_>>().len()).min().unwrap()
}

#[test]
fn old_replicas_stay_until_all_the_new_are_in_sync() {
    let mut world = World::with(5, &[1, 2, 3], &[]);
    world.reassign(Some(&[4, 5, 3])).unwrap();
    world.catch_up(4);
    assert_eq!((world.leader(), &world.held().replicas), (Some(1), &ids(&[4, 5, 3, 1, 2])));
    world.catch_up(5);
    assert_eq!((world.leader(), &world.held().replicas), (Some(4), &ids(&[4, 5, 3])));
    assert_eq!((&world.held().isr, &world.held().reassignment), (&ids(&[3, 4, 5]), &None));
}

#[test]
fn a_move_never_leaves_fewer_in_sync_than_the_minimum() {
    let mut world = World::with(4, &[1, 2, 3], &[]);
    world.fence(&[2, 3]);
    world.reassign(Some(&[4, 2, 3])).unwrap();
    world.catch_up(4);
    assert_eq!((world.leader(), &world.held().isr), (Some(1), &ids(&[1, 4])));
}

#[test]
fn a_move_that_is_called_off_restores_the_replicas() {
    let mut world = World::with(5, &[1, 2, 3], &[]);
    assert_eq!(world.reassign(None), Err(Refusal::NoReassignment));
    for wrong in [&[][..], &[1, 1], &[9]] {
        assert!(matches!(world.reassign(Some(wrong)), Err(Refusal::InvalidAssignment { .. })));
    }
    world.reassign(Some(&[4, 5, 3])).unwrap();
    world.catch_up(4);
    world.reassign(None).unwrap();
    assert_eq!((&world.held().replicas, &world.held().isr), (&ids(&[1, 2, 3]), &ids(&[1, 2, 3])));
}

#[test]
fn calling_a_move_off_keeps_a_new_replica_that_is_the_only_one_in_sync() {
    let mut world = World::with(3, &[1], &[]);
    world.reassign(Some(&[2, 3])).unwrap();
    world.catch_up(2);
    world.fence(&[1]);
    world.reassign(None).unwrap();
    assert_eq!((world.leader(), &world.held().isr), (Some(2), &ids(&[2])));
}

#[test]
fn a_replica_that_is_moved_off_and_back_follows_under_a_new_epoch() {
    let mut world = World::with(3, &[1, 2, 3], &[]);
    world.reassign(Some(&[1, 2])).unwrap();
    world.reassign(Some(&[1, 2, 3])).unwrap();
    assert_eq!((world.leader(), world.held().leader_epoch.0), (Some(1), 1));
    assert_eq!(world.held().isr, ids(&[1, 2]));
}

#[test]
fn replicas_go_to_different_racks_and_evenly() {
    let mut world = World::default();
    (1..).zip(["a", "a", "b", "b", "c", "c"]).for_each(|(node, rack)| world.add(node, Some(rack)));
    world.spread(12, 3);
    assert_eq!((fewest_racks(&world), load(&world)), (3, vec![(6, 2); 6]));
}

#[test]
fn a_rebalance_gives_a_new_node_its_share_and_a_second_moves_nothing() {
    let mut world = World::of(3);
    world.spread(12, 3);
    world.add(4, None);
    world.0.apply(Command::Rebalance).unwrap();
    finish(&mut world);
    assert_eq!(load(&world), [(9, 3); 4]);
    assert_eq!(world.0.apply(Command::Rebalance), Ok(Outcome::Moves(Vec::new())));
}

#[test]
fn a_rebalance_makes_use_of_a_new_rack() {
    let mut world = World::default();
    (1..).zip(["a", "a", "b"]).for_each(|(node, rack)| world.add(node, Some(rack)));
    world.spread(6, 3);
    world.add(4, Some("c"));
    world.0.apply(Command::Rebalance).unwrap();
    finish(&mut world);
    assert_eq!(fewest_racks(&world), 3);
}

#[test]
fn a_decommissioned_node_is_forgotten_only_once_it_holds_nothing() {
    let (mut world, node) = (World::of(4), NodeId(4));
    world.spread(8, 3);
    world.0.apply(Command::Decommission { node }).unwrap();
    let refusal = Refusal::NodeHoldsReplicas { node, replicas: 6 };
    assert_eq!(world.0.apply(Command::Unregister { node }), Err(refusal));
    finish(&mut world);
    assert_eq!(world.0.apply(Command::Unregister { node }), Ok(Outcome::Done));

    let before = world.0.clone();
    let refusal = world.0.apply(Command::Decommission { node: NodeId(3) });
    assert!(matches!(refusal, Err(Refusal::TooFewNodesLeft { replicas: 3, nodes: 2, .. })));
    assert_eq!(world.0, before);
}
