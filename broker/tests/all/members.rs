//! `weirlog consume --group`.

use std::collections::BTreeSet;
use std::io;

use rustix::process::Signal;
use serde_json::json;

use crate::cluster::Cluster;
use crate::groups::{QUICK, column, committed, stable, start, until};
use crate::harness::{Broker, Folder, Process};

const FOLLOW: &str = "consume t --group g --from-beginning --follow";

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Sends `count` distinct lines of 100 bytes to each of these partitions of `t`, and gives them.
fn fill(broker: &Broker, partitions: u32, tag: &str, count: usize) -> String {
    let fill_one = |partition| {
        let lines: String = (0..count).map(|at| format!("{tag}{partition}-{at:096}\n")).collect();
        broker.pipe(&format!("produce t --partition {partition}"), &lines).ok();
        lines
    };
    (0..partitions).map(fill_one).collect()
}

fn caught_up(broker: &Broker) {
    until(broker, "no lag", |group| group["lag"] == 0 && group["lag_is_complete"] == true);
}

#[test]
fn each_run_stops_at_the_end_leaves_and_is_resumed_by_the_next() {
    let broker = start();
    let run = || broker.run("consume t --group g --from-beginning");
    assert_eq!(sorted(&run().ok()), ["a", "b", "c", "d", "x", "y"]);
    assert_eq!(broker.run("group describe g --json").json()["state"], "Empty");
    let idle = run();
    idle.expect(0, &["has nothing new"]);
    assert_eq!(idle.ok(), "");
    broker.pipe("produce t --partition 1", "z").ok();
    assert_eq!(run().ok(), "z\n");
}

#[test]
fn a_new_group_starts_at_the_end_and_remembers_that() {
    let broker = start();
    assert_eq!(broker.run("consume t --group g").ok(), "");
    broker.pipe("produce t --partition 0", "e").ok();
    assert_eq!(broker.run("consume t --group g --json").json()["offset"], 4);
}

#[test]
fn members_share_the_partitions_and_hand_them_over_without_a_repeat() {
    let broker = Broker::start_in(Folder::new(), QUICK);
    broker.run("topic create t --partitions 2").ok();
    let mut first = Process::spawn(&mut broker.weirlog(FOLLOW));
    let mut sent = fill(&broker, 2, "a", 10);
    let mut second = Process::spawn(&mut broker.weirlog(FOLLOW));
    let owners = column(&stable(&broker, 2), "member");
    assert_ne!(owners[0], owners[1]);
    sent += &fill(&broker, 2, "b", 10);
    first.wait_for("b");
    second.wait_for("b");
    let mut read = first.stop(Signal::TERM).ok();

    broker.run("topic alter t --partitions 3").ok();
    sent += &fill(&broker, 3, "c", 10);
    second.wait_for("c2-");
    caught_up(&broker);
    read += &second.stop(Signal::INT).ok();
    assert_eq!(sorted(&read), sorted(&sent));
    assert_eq!(broker.run("group describe g --json").json()["state"], "Empty");
}

#[test]
fn a_member_whose_output_blocks_takes_part_in_rebalances_and_commits_only_what_it_wrote() {
    let broker = Broker::start_in(Folder::new(), QUICK);
    broker.run("topic create t --partitions 2").ok();
    let sent = fill(&broker, 2, "a", 20_000);
    let (unread, pipe) = io::pipe().unwrap();
    let mut blocked = Process::spawn_into(&mut broker.weirlog(FOLLOW), pipe.into());
    until(&broker, "a first commit", |group| {
        group["lag"].as_u64() > Some(0) && group["lag"] != 40_000
    });
    let mut other = Process::spawn(&mut broker.weirlog(FOLLOW));
    stable(&broker, 2);
    blocked.stop(Signal::TERM).ok();
    caught_up(&broker);

    let written = io::read_to_string(unread).unwrap();
    assert!(!written.is_empty());
    assert!(sorted(&(written + &other.stop(Signal::TERM).ok())) == sorted(&sent));
}

#[test]
fn nothing_is_committed_when_the_output_is_closed() {
    let broker = start();
    let (_, pipe) = io::pipe().unwrap();
    Process::spawn_into(&mut broker.weirlog(FOLLOW), pipe.into()).finish().ok();
    assert_eq!(committed(&broker), json!([0, 0]));
}

#[test]
fn a_member_that_was_dropped_from_the_group_joins_again_from_the_groups_offsets() {
    let flags = format!("{QUICK} --set group.min.session.timeout.ms=1000");
    let broker = Broker::start_in(Folder::new(), &flags);
    broker.pipe("produce t", "a\nb").ok();
    broker.run("consume t --group g --session-timeout 10ms").expect(2, &["--session-timeout"]);
    let mut member = Process::spawn(&mut broker.weirlog(&format!("{FOLLOW} --session-timeout 3s")));
    member.wait_for("b");
    caught_up(&broker);
    member.pause();
    until(&broker, "its session runs out", |group| group["state"] == "Empty");
    broker.run("group reset g --all-topics --shift-by -1").ok();
    member.resume();
    caught_up(&broker);
    assert_eq!(member.stop(Signal::TERM).ok(), "a\nb\nb\n");
}

#[test]
fn members_skip_nothing_and_keep_their_offsets_when_the_coordinator_is_killed() {
    let mut cluster = Cluster::start_with(QUICK);
    cluster.node(1).run("topic create t --partitions 3").ok();
    fill(cluster.node(1), 3, "a", 100);
    cluster.node(1).run("consume t --group g --from-beginning").ok();
    let doomed = until(cluster.node(1), "it exists", |_| true)["coordinator"].as_u64().unwrap();
    let survivor = doomed % 3 + 1;
    let mut members =
        [doomed, survivor].map(|node| Process::spawn(&mut cluster.node(node).weirlog(FOLLOW)));
    stable(cluster.node(survivor), 2);

    let mut sent = fill(cluster.node(survivor), 3, "b", 100);
    cluster.signal(doomed, Signal::KILL);
    let broker = cluster.node(survivor);
    sent += &fill(broker, 3, "c", 100);
    caught_up(broker);
    assert_ne!(stable(broker, 2)["coordinator"], doomed);
    let read: String = members.iter_mut().map(|member| member.stop(Signal::TERM).ok()).collect();
    assert_eq!(BTreeSet::from_iter(read.lines()), BTreeSet::from_iter(sent.lines()));
    assert_eq!(broker.run("group list --json").json()[0]["state"], "Empty");
}

#[test]
fn lag_is_still_shown_while_a_partition_is_offline() {
    let mut cluster = Cluster::start_with(QUICK);
    cluster.node(1).run("topic create t --partitions 3 --replication-factor 1").ok();
    fill(cluster.node(1), 3, "a", 5);
    cluster.node(1).run("group reset g --topic t --to-earliest").ok();
    cluster.signal(3, Signal::TERM);
    let broker = cluster.node(1);
    let group = broker.run("group describe g --json").json();
    assert_eq!((&group["lag"], &group["lag_is_complete"]), (&json!(10), &json!(false)));
    assert!(broker.run("group list").ok().contains("at least 10"));
    broker
        .run("group reset g --all-topics --to-latest")
        .expect(1, &["offline", "nothing was reset"]);
    assert_eq!(committed(broker), json!([0, 0, 0]));
}
