//! Founding, joining, leaving, and coming back with another disk or address.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use openraft::{BasicNode, EntryPayload};

use super::net::{Net, reserve_patiently, until};
use super::*;
use crate::lead::is_alive;
use crate::message::{Contact, Join};
use crate::types::Membership;
use crate::{Error, Member, seat};

const ALL: &[i32] = &[1, 2, 3];

#[tokio::test]
async fn a_majority_founds_the_quorum_and_the_last_voter_joins_it() {
    let net = Net::new();
    let first = net.start(3, ALL).await;
    assert_eq!(reserve_ids(&first).await, Err(Error::NoLeader));
    assert!(first.members().is_empty());

    net.start(2, ALL).await;
    reserve_patiently(&first).await;
    let last = net.start(1, ALL).await;
    net.settle(ALL, &[]).await;
    last.sync().await.unwrap();
    assert_eq!(last.metadata(), first.metadata());
}

#[tokio::test]
async fn two_founders_end_in_one_quorum() {
    let net = Net::new();
    net.silence(ALL);
    let nodes = join_all(ALL.iter().map(|&id| net.start(id, ALL))).await;
    // Each of 1 and 3 has seen only node 2.
    for (founder, unseen) in [(0, 2), (2, 0)] {
        let seats = nodes.iter().map(|node| node.local.me()).enumerate().map(|(at, held)| {
            let node = seat::node(held);
            (
                if at == unseen { seat::vacant(node) } else { held },
                BasicNode::new(net.address(node.0)),
            )
        });
        let seats: BTreeMap<_, _> = seats.collect();
        nodes[founder].local.raft.initialize(seats).await.unwrap();
    }
    net.silence(&[]);
    net.settle(ALL, &[]).await;
    assert!(reserve_patiently(&nodes[0]).await < reserve_patiently(&nodes[2]).await);
}

#[tokio::test]
async fn a_learner_is_promoted_demoted_and_removed() {
    let net = Net::of_three().await;
    let fourth = net.start(4, ALL).await;
    reserve_patiently(&fourth).await;
    assert_eq!(fourth.members()[&NodeId(4)], Member { address: net.address(4), is_voter: false });

    fourth.set_voter(NodeId(4), true).await.unwrap();
    assert!(fourth.members()[&NodeId(4)].is_voter);
    fourth.set_voter(NodeId(2), false).await.unwrap();
    net.settle(&[1, 3, 4], &[2]).await;

    net.node(2).remove(NodeId(2)).await.unwrap();
    net.await_polls(6).await;
    net.settle(&[1, 3, 4], &[]).await;
    assert_eq!(fourth.set_voter(NodeId(2), true).await, Err(Error::NotMember(NodeId(2))));
    let refused = reserve_ids(&net.node(2)).await;
    assert!(matches!(refused, Err(Error::NotMember(_) | Error::NoLeader)), "{refused:?}");
}

#[tokio::test]
async fn every_leader_can_be_removed_but_the_last_voter() {
    let net = Net::of_three().await;
    let mut voters = ALL.to_vec();
    while voters.len() > 1 {
        let (leader, rest) = net.leader_among(&voters).await;
        net.node(rest[0]).remove(NodeId(leader)).await.unwrap();
        voters = rest;
        net.settle(&voters, &[]).await;
    }
    let (last, node) = (net.node(voters[0]), NodeId(voters[0]));
    assert_eq!(last.remove(node).await, Err(Error::LastVoter(node)));
    assert_eq!(last.set_voter(node, false).await, Err(Error::LastVoter(node)));
    reserve_ids(&last).await.unwrap();
}

#[tokio::test]
async fn a_change_that_would_leave_no_live_majority_is_refused() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let dead = net.node(followers[0]).local.me();
    net.kill(followers[0]).await;
    let leader = net.node(leader);
    until("it to be missed", || leader.local.look(|now| !is_alive(now, dead))).await;
    let refused = leader.remove(NodeId(followers[1])).await;
    assert_eq!(refused, Err(Error::TooFewAlive { alive: 1, voters: 2 }));
    leader.remove(NodeId(followers[0])).await.unwrap();
}

#[tokio::test]
async fn a_joint_membership_is_finished() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let local = net.node(leader).local;
    let known = local.look(|now| now.membership_config.membership().clone());
    let old: BTreeSet<_> = known.voter_ids().collect();
    let new = old.iter().copied().filter(|&it| seat::node(it).0 != followers[0]).collect();
    let nodes: BTreeMap<_, _> =
        known.nodes().map(|(&seat, recorded)| (seat, recorded.clone())).collect();
    let joint = Membership::new(vec![old, new], nodes).unwrap();
    local.raft.append_membership(joint, EntryPayload::Blank, []).await.unwrap();
    net.settle(&[leader, followers[1]], &[followers[0]]).await;
}

#[tokio::test]
async fn a_wiped_leader_becomes_a_voter_again() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let before = reserve_ids(&net.node(leader)).await.unwrap();
    net.wipe(leader).await;
    // Its own list does not even name it.
    let wiped = net.start(leader, &followers).await;
    net.settle(ALL, &[]).await;

    net.kill(followers[0]).await;
    assert!(reserve_patiently(&wiped).await > before);
}

#[tokio::test]
async fn a_wiped_follower_and_a_wiped_learner_get_their_seats_back() {
    let net = Net::of_three().await;
    net.start(4, ALL).await;
    net.settle(ALL, &[4]).await;
    let (leader, followers) = net.leader_among(ALL).await;
    reserve_ids(&net.node(leader)).await.unwrap();
    compact(&net.node(leader)).await;
    for id in [followers[0], 4] {
        net.wipe(id).await;
        net.start(id, ALL).await;
    }
    net.settle(ALL, &[4]).await;
    for id in [followers[0], 4] {
        net.node(id).sync().await.unwrap();
        assert_eq!(net.node(id).metadata(), net.node(leader).metadata());
    }
}

#[tokio::test]
async fn a_wiped_voter_does_not_elect_one_that_lacks_what_it_had_acknowledged() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let (stale, forgetful) = (followers[0], followers[1]);
    net.kill(stale).await;
    let acknowledged = reserve_ids(&net.node(leader)).await.unwrap();
    net.kill(leader).await;
    net.wipe(forgetful).await;

    let (stale, forgetful) = (net.start(stale, ALL).await, net.start(forgetful, ALL).await);
    let outcomes = tokio::join!(reserve_ids(&stale), reserve_ids(&forgetful));
    assert_eq!(outcomes, (Err(Error::NoLeader), Err(Error::NoLeader)));

    net.start(leader, ALL).await;
    net.settle(ALL, &[]).await;
    assert!(reserve_patiently(&forgetful).await > acknowledged);
}

#[tokio::test]
async fn two_wiped_voters_neither_found_a_quorum_nor_commit_for_the_third() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    join_all(followers.iter().map(|&id| net.wipe(id))).await;
    let wiped = join_all(followers.iter().map(|&id| net.start(id, ALL))).await;
    let survivor = net.node(leader);
    let (old, new) = tokio::join!(reserve_ids(&survivor), reserve_ids(&wiped[0]));
    assert!(matches!(old, Err(Error::InDoubt | Error::NoLeader)), "{old:?}");
    assert!(new.is_err(), "{new:?}");
    assert!(!wiped.iter().any(Quorum::is_leader));
    assert_eq!(survivor.metadata().revision(), Metadata::default().revision());
}

#[tokio::test]
async fn a_wiped_founder_that_lists_only_itself_rejoins_those_who_came_later() {
    let net = Net::new();
    let alone = Quorum::open(&net.path(1), NodeId(1)).await.unwrap();
    let before = reserve_ids(&alone).await.unwrap();
    alone.shutdown().await;
    net.start(1, &[1]).await;
    join_all([2, 3].map(|id| net.start(id, ALL))).await;
    net.settle(ALL, &[]).await;

    net.wipe(1).await;
    let wiped = net.start(1, &[1]).await;
    net.settle(ALL, &[]).await;
    assert!(reserve_patiently(&wiped).await > before);
}

#[tokio::test]
async fn a_second_node_with_a_live_members_id_is_refused() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let node = NodeId(followers[0]);
    let twin = Contact { seat: seat::of(node, 1), address: "elsewhere".to_owned() };
    let join = Join { was_member: false, wants_vote: true };
    let refused = net.node(leader).local.admit(&twin, join).await;
    assert_eq!(refused, Err(Error::NodeIdTaken { node, address: net.address(node.0) }));
}

#[tokio::test]
async fn the_quorum_recovers_when_every_node_has_moved() {
    let mut net = Net::of_three().await;
    let before = reserve_ids(&net.node(1)).await.unwrap();
    join_all(ALL.iter().map(|&id| net.kill(id))).await;
    net.site = "there";
    let nodes = join_all(ALL.iter().map(|&id| net.start(id, ALL))).await;
    net.settle(ALL, &[]).await;
    until("the new address", || nodes[0].members()[&NodeId(3)].address == "there-3").await;
    assert!(reserve_patiently(&nodes[0]).await > before);
}

#[tokio::test]
async fn a_member_of_a_cluster_does_not_open_alone() {
    let net = Net::of_three().await;
    net.kill(1).await;
    let error = Quorum::open(&net.path(1), NodeId(1)).await.unwrap_err();
    assert!(error.to_string().contains("pass --cluster-listen and --voters"), "{error}");
    net.start(1, ALL).await;
    net.settle(ALL, &[]).await;
}
