//! Members come, go and fall silent.

use GroupError::*;

use super::*;

#[test]
fn a_member_that_is_given_an_id_holds_up_a_rebalance_until_it_returns_or_the_id_lapses() {
    let mut scene = Scene::stable(&[], [newcomer("a")]);
    for name in ["b", "c"] {
        let ticket = scene.join(Join { takes_member_id: true, ..newcomer(name) });
        let refusal = JoinRefusal { error: MemberIdRequired, member_id: format!("c-{name}") };
        assert_eq!(scene.answers[&ticket], Answer::Join(Err(refusal)));
    }
    assert_eq!(scene.state(), Some(State::Stable));
    let (b, a) = (scene.join(returning("c-b")), scene.join(returning("c-a")));
    scene.pass(SESSION_MS - 1);
    assert!(scene.waits(a) && scene.waits(b));
    scene.pass(1);
    assert_eq!(scene.joined(a).unwrap().members.len(), 2);
    assert_eq!(scene.joined(b).unwrap().members, []);
    assert_eq!(scene.join_now(returning("c-c")), Err(UnknownMember));
}

#[test]
fn the_first_rebalance_waits_while_members_keep_coming_but_not_past_its_timeout() {
    let settings = [("group.initial.rebalance.delay.ms", "3000")];
    let mut scene = Scene::new(&settings);
    let first = scene.join(newcomer("a"));
    scene.pass(2000);
    scene.join(newcomer("b"));
    scene.pass(3999);
    assert!(scene.waits(first));
    scene.pass(1);
    assert_eq!(scene.joined(first).unwrap().members.len(), 2);

    let mut scene = Scene::new(&settings);
    let first = scene.join(newcomer("a"));
    for index in 0..REBALANCE_MS / 1000 {
        assert!(scene.waits(first));
        scene.join(newcomer(&index.to_string()));
        scene.pass(1000);
    }
    assert_eq!(scene.joined(first).unwrap().generation, 1);
}

#[test]
fn an_assignment_is_handed_out_only_once_it_is_committed() {
    let mut scene = Scene::pair();
    let (_, b) = (scene.join(returning("c-a")), scene.join(returning("c-b")));
    assert_eq!(scene.joined(b).unwrap().leader, "c-a");
    scene.is_prompt = false;
    let b = scene.sync(claim("c-b", 2), &[("c-b", b"not the leader's")]);
    let a = scene.sync(claim("c-a", 2), &[("c-b", b"all"), ("stranger", b"none")]);
    let batch = scene.send();
    assert!(scene.waits(a) && scene.waits(b));
    scene.land(batch);
    assert_eq!((scene.synced(a), scene.synced(b)), (Ok("".into()), Ok("all".into())));
    assert_eq!(scene.events.last(), Some(&Event::Rebalanced { generation: 2, members: 2 }));
}

#[test]
fn an_assignment_that_cannot_be_stored_starts_another_rebalance() {
    type Fail = fn(&mut Scene);
    let failures: [(&[u8], Fail, _); 3] = [
        (b"x", Scene::refuse, Unavailable),
        (b"x", |scene| scene.pass(5000), Unavailable),
        (&vec![0; 1 << 20], |_| {}, TooLarge),
    ];
    for (share, fail, error) in failures {
        let mut scene = Scene::stable(&[], [newcomer("a")]);
        scene.join_now(returning("c-a")).unwrap();
        scene.is_prompt = false;
        let ticket = scene.sync(claim("c-a", 2), &[("c-a", share)]);
        fail(&mut scene);
        assert_eq!(scene.synced(ticket), Err(error));
        assert_eq!(scene.state(), Some(State::PreparingRebalance));
    }
}

#[test]
fn a_newcomer_voids_an_assignment_that_is_on_its_way() {
    let mut scene = Scene::stable(&[], [newcomer("a")]);
    scene.join_now(returning("c-a")).unwrap();
    scene.is_prompt = false;
    let ticket = scene.sync(claim("c-a", 2), &[]);
    scene.join(newcomer("b"));
    assert_eq!(scene.synced(ticket), Err(RebalanceInProgress));
    assert_eq!(scene.join_now(returning("c-a")).unwrap().generation, 3);
    scene.flush();
    assert_eq!(scene.state(), Some(State::CompletingRebalance));
}

#[test]
fn a_follower_causes_a_rebalance_only_with_new_metadata_as_a_cooperative_one_has() {
    let mut scene = Scene::pair();
    assert_eq!(scene.join_now(returning("c-b")).unwrap().generation, 1);
    assert_eq!(scene.heartbeat(claim("c-a", 1)), Ok(()));

    let mut changed = returning("c-b");
    changed.profile.protocols[0].1 = subscription("u");
    scene.join(changed);
    assert_eq!(scene.heartbeat(claim("c-a", 1)), Err(RebalanceInProgress));
    let shown = scene.groups.describe("g").unwrap().members.remove(0);
    assert_eq!((shown.metadata, shown.assignment), ("".into(), "c-a".into()));
    let last_commit = scene.commit(claim("c-a", 1), "t", 5).unwrap();
    assert_eq!(scene.written(last_commit), Ok(()));
    let joined = scene.join_now(returning("c-a")).unwrap();
    assert_eq!((joined.generation, &joined.members[1].metadata), (2, &subscription("u")));
    assert_eq!(scene.heartbeat(claim("c-a", 1)), Err(IllegalGeneration));
}

#[test]
fn the_protocol_is_the_favourite_of_most_among_those_that_all_speak() {
    let vote = |ballots: &[&[&str]]| {
        let joins = ballots
            .iter()
            .enumerate()
            .map(|(at, names)| speaking(newcomer(&at.to_string()), names));
        Scene::stable(&[], joins).groups.describe("g").unwrap().protocol
    };
    assert_eq!(vote(&[&["x", "y"], &["y", "x"], &["y", "x"]]), "y");
    assert_eq!(vote(&[&["x", "y"], &["x", "y"], &["y", "y"]]), "y");
    assert_eq!(vote(&[&["y", "x"], &["x", "y"]]), "y", "the leader breaks a tie");
}

#[test]
fn a_member_with_nothing_in_common_is_refused_and_disturbs_nobody() {
    let mut scene = Scene::pair();
    let of_connect = Join { protocol_type: "connect".into(), ..newcomer("c") };
    for join in [speaking(newcomer("c"), &["other"]), speaking(newcomer("c"), &[]), of_connect] {
        assert_eq!(scene.join_now(join), Err(InconsistentProtocol));
    }
    assert_eq!(scene.state(), Some(State::Stable));
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut scene = Scene::pair();
    scene.pass_beating(SESSION_MS - 1000, claim("c-b", 1));
    assert_eq!(scene.state(), Some(State::Stable));
    scene.pass(1000);
    assert_eq!(scene.events.last(), Some(&Event::TimedOut("c-a".into())));
    assert_eq!(scene.heartbeat(claim("c-a", 1)), Err(UnknownMember));
    assert_eq!(scene.join_now(returning("c-b")).unwrap().leader, "c-b");
}

#[test]
fn a_member_that_does_not_join_in_time_is_left_out_and_one_that_waits_is_not() {
    let mut scene = Scene::pair();
    let ticket = scene.join(returning("c-a"));
    scene.pass_beating(REBALANCE_MS - 1000, claim("c-b", 1));
    assert!(scene.waits(ticket));
    scene.pass(1000);
    assert_eq!(scene.joined(ticket).unwrap().members.len(), 1);
    scene.pass(SESSION_MS);
    assert_eq!(scene.state(), Some(State::Empty), "its session runs again once it is answered");
}

#[test]
fn a_leader_that_never_assigns_is_removed() {
    let mut scene = Scene::pair();
    scene.join(returning("c-a"));
    scene.join(returning("c-b"));
    let ticket = scene.sync(claim("c-b", 2), &[]);
    scene.pass_beating(REBALANCE_MS, claim("c-a", 2));
    assert_eq!(scene.synced(ticket), Err(RebalanceInProgress));
    assert_eq!(scene.members(), ["c-b"]);
}

#[test]
fn a_full_group_takes_no_more_and_shrinks_to_a_lowered_limit() {
    let mut scene = Scene::stable(&[("group.max.size", "2")], [newcomer("a"), newcomer("b")]);
    assert_eq!(scene.join_now(newcomer("c")), Err(MaxSizeReached));
    scene.config.group_max_size = 1;
    scene.fail_over();
    let first = scene.join(returning("c-b"));
    assert_eq!(scene.join_now(returning("c-a")), Err(MaxSizeReached));
    assert_eq!(scene.joined(first).unwrap().members.len(), 1);
}

#[test]
fn a_new_coordinator_carries_on_without_a_rebalance_and_with_fresh_sessions() {
    let mut scene = Scene::pair();
    scene.pass(SESSION_MS - 1);
    let before = scene.groups.describe("g");
    scene.fail_over();
    scene.pass(SESSION_MS - 1);
    assert_eq!(scene.groups.describe("g"), before);
    assert_eq!(scene.heartbeat(claim("c-b", 1)), Ok(()));
    scene.pass(1);
    assert_eq!(scene.members(), ["c-b"]);
}

#[test]
fn a_group_that_has_emptied_is_stored_as_soon_as_the_log_takes_it() {
    let mut scene = Scene::stable(&[], [newcomer("a")]);
    scene.is_prompt = false;
    assert_eq!((scene.leave("c-a", None), scene.leave("c-a", None)), (Ok(()), Err(UnknownMember)));
    scene.refuse();
    scene.flush();
    assert_eq!(scene.replayed().describe("g").unwrap().state, State::Stable);
    scene.pass(1000);
    assert_eq!(scene.replayed().describe("g").unwrap().state, State::Empty);
}

#[test]
fn without_memory_nothing_grows_and_the_members_carry_on() {
    let mut scene = Scene::pair();
    scene.commit(claim("c-a", 1), "t", 1).unwrap();
    scene.groups.set_room_bytes(0);
    assert_eq!(scene.join_now(newcomer("c")), Err(Unavailable));
    assert_eq!(scene.commit(claim("c-a", 1), "u", 1), Err(Unavailable));
    let commit = Commit { claim: claim("", -1), offsets: Vec::new(), transaction: None };
    assert_eq!(
        scene.ask(|groups, ticket, now| groups.commit("h", commit, ticket, now)).0,
        Err(Unavailable)
    );
    assert_eq!(scene.events.last(), Some(&Event::OutOfMemory));

    scene.commit(claim("c-a", 1), "t", 2).unwrap();
    assert_eq!(scene.offset("t"), Some(2));
    scene.join(returning("c-a"));
    assert_eq!(scene.join_now(returning("c-b")).unwrap().generation, 2);
    let ticket = scene.sync(claim("c-a", 2), &[("c-a", b"small")]);
    assert_eq!(scene.synced(ticket), Ok("small".into()));

    scene.join(returning("c-a"));
    scene.join_now(returning("c-b")).unwrap();
    let ticket = scene.sync(claim("c-a", 3), &[("c-a", &[0; 100_000])]);
    assert_eq!(scene.synced(ticket), Err(Unavailable));
}

#[test]
fn a_subscription_that_no_record_could_hold_is_refused_before_it_disturbs_the_group() {
    let (mut scene, mut join) = (Scene::pair(), newcomer("c"));
    join.profile.protocols[0].1 = vec![0; 1 << 20].into();
    assert_eq!(scene.join_now(join), Err(TooLarge));
    assert_eq!(scene.state(), Some(State::Stable));
}

#[test]
fn ids_that_never_come_back_are_bounded() {
    let mut scene = Scene::new(&[]);
    let mut ask = |index: usize| {
        scene.join_now(Join { takes_member_id: true, ..newcomer(&index.to_string()) })
    };
    assert!((0..10_000).all(|index| ask(index) == Err(MemberIdRequired)));
    assert_eq!(ask(10_000), Err(Unavailable));
}

#[test]
fn a_name_that_no_record_could_hold_is_refused() {
    let (mut scene, long) = (Scene::new(&[]), "x".repeat(1 << 15));
    assert_eq!(scene.join_now(speaking(newcomer("a"), &[&long])), Err(InvalidRequest));
    let ticket = scene.ask(|groups, ticket, now| groups.join(&long, newcomer("a"), ticket, now)).1;
    assert_eq!(scene.joined(ticket), Err(InvalidGroupId));
}
