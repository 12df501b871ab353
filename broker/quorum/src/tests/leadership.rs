//! Forwarding, elections and catching up.

use super::net::{Net, reserve_patiently, until};
use super::*;
use crate::Error;
use crate::modules::CHUNK_BYTES;

const ALL: &[i32] = &[1, 2, 3];

#[tokio::test]
async fn any_node_proposes_and_sees_its_own_change() {
    let net = Net::of_three().await;
    let mut blocks = Vec::new();
    for id in [1, 2, 3, 1, 2, 3] {
        let quorum = net.node(id);
        quorum.sync().await.unwrap();
        let before = quorum.metadata().revision();
        blocks.push(reserve_ids(&quorum).await.unwrap());
        assert!(quorum.metadata().revision() > before);
    }
    assert!(blocks.is_sorted_by(|a, b| a < b), "{blocks:?}");

    let (leader, followers) = net.leader_among(ALL).await;
    let (hash, bytes) = module(1, CHUNK_BYTES + 1);
    net.node(followers[0]).store_module(hash, bytes.clone()).await.unwrap();
    assert!(holds(&net.node(followers[0]), hash, &bytes));
    assert!(holds(&net.node(leader), hash, &bytes));
}

#[tokio::test]
async fn only_the_leader_proposes_as_leader() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let refused = net.node(followers[0]).propose_as_leader(Command::ReserveProducerIds).await;
    assert_eq!(refused, Err(Error::NotLeader));
    let taken = net.node(leader).propose_as_leader(Command::ReserveProducerIds).await;
    assert!(matches!(taken, Ok(Ok(Outcome::ProducerIds(_)))), "{taken:?}");
}

#[tokio::test]
async fn a_command_whose_answer_is_lost_is_not_sent_again() {
    let net = Net::of_three().await;
    let follower = net.node(net.leader_among(ALL).await.1[0]);
    let first = reserve_ids(&follower).await.unwrap();
    let block = reserve_ids(&follower).await.unwrap() - first;
    net.wires.lock().loses_an_answer = true;
    assert_eq!(reserve_ids(&follower).await, Err(Error::InDoubt));
    assert_eq!(reserve_ids(&follower).await, Ok(first + 3 * block));
}

#[tokio::test]
async fn a_command_outlasts_the_death_of_the_leader() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let before = reserve_ids(&net.node(leader)).await.unwrap();
    net.kill(leader).await;
    assert!(reserve_patiently(&net.node(followers[0])).await > before);

    let returned = net.start(leader, ALL).await;
    returned.sync().await.unwrap();
    assert_eq!(returned.metadata(), net.node(followers[0]).metadata());
}

#[tokio::test]
async fn a_suspected_leader_is_replaced_without_the_timers() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    for &id in &followers {
        net.node(id).local.raft.runtime_config().elect(false);
    }
    net.kill(leader).await;
    until("another leader", || {
        followers.iter().for_each(|&id| net.node(id).suspect(NodeId(leader)));
        followers.iter().any(|&id| net.node(id).is_leader())
    })
    .await;
}

#[tokio::test]
async fn one_voter_that_suspects_a_live_leader_does_not_depose_it() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let vote = || net.node(leader).local.look(|now| now.vote);
    let (before, pre_votes) = (vote(), net.wires.lock().pre_votes);
    until("a few bids", || {
        net.node(followers[0]).suspect(NodeId(leader));
        net.wires.lock().pre_votes >= pre_votes + 6
    })
    .await;
    reserve_ids(&net.node(followers[0])).await.unwrap();
    assert_eq!(vote(), before);
}

#[tokio::test]
async fn a_leader_hands_over_without_the_timers() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    ALL.iter().for_each(|&id| net.node(id).local.raft.runtime_config().elect(false));
    net.node(leader).hand_over().await;
    net.leader_among(&followers).await;
    assert!(!net.node(leader).is_leader());
}

#[tokio::test]
async fn a_leader_that_is_cut_off_commits_nothing_and_stands_down() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let old = net.node(leader);
    let first = reserve_ids(&old).await.unwrap();
    let block = reserve_ids(&old).await.unwrap() - first;
    net.silence(&[leader]);
    let (verdict, synced) =
        tokio::join!(old.propose_as_leader(Command::ReserveProducerIds), old.sync());
    assert!(matches!(verdict, Err(Error::InDoubt | Error::NotLeader)), "{verdict:?}");
    assert_eq!(synced, Err(Error::NoLeader));
    until("it to stand down", || !old.is_leader() && old.leader().is_none()).await;

    net.leader_among(&followers).await;
    net.silence(&[]);
    net.leader_among(ALL).await;
    assert_eq!(reserve_patiently(&old).await, first + 2 * block);
}

#[tokio::test]
async fn nothing_changes_without_a_majority_and_work_resumes_with_one() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    let survivor = net.node(followers[0]);
    let first = reserve_ids(&survivor).await.unwrap();
    let block = reserve_ids(&survivor).await.unwrap() - first;
    net.kill(leader).await;
    net.kill(followers[1]).await;
    assert_eq!(reserve_ids(&survivor).await, Err(Error::NoLeader));

    net.start(followers[1], ALL).await;
    assert_eq!(reserve_patiently(&survivor).await, first + 2 * block);
}

#[tokio::test]
async fn a_node_catches_up_by_a_snapshot_in_bounded_parts() {
    let net = Net::of_three().await;
    let (leader, followers) = net.leader_among(ALL).await;
    net.kill(followers[0]).await;
    let (hash, bytes) = module(1, 3 * CHUNK_BYTES + 1);
    net.node(leader).store_module(hash, bytes.clone()).await.unwrap();
    reserve_ids(&net.node(leader)).await.unwrap();
    compact(&net.node(leader)).await;

    let returned = net.start(followers[0], ALL).await;
    until("the snapshot", || returned.metadata() == net.node(leader).metadata()).await;
    assert!(holds(&returned, hash, &bytes));
    let wires = net.wires.lock();
    assert!(wires.snapshot_parts > 4);
    assert!(wires.largest_snapshot_part_bytes < CHUNK_BYTES + 1024);
}

#[tokio::test]
async fn a_garbled_message_is_refused() {
    let net = Net::new();
    let quorum = net.start(1, ALL).await;
    for message in [Bytes::new(), "not a message".into(), crate::message::encode(&7).unwrap()] {
        assert!(quorum.serve(message).await.unwrap_err().contains("cannot read a message"));
    }
}
