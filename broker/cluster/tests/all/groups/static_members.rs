//! Members with a `group.instance.id`.

use GroupError::*;

use super::*;

/// It gets the id `INSTANCE-NAME`.
fn instance(instance_id: &str, name: &str) -> Join {
    let mut join = Join { takes_member_id: true, can_skip_assignment: true, ..newcomer(name) };
    join.profile.instance_id = Some(instance_id.into());
    speaking(join, &["range", "sticky"])
}

fn as_instance(member_id: &str, generation: i32) -> Claim<'_> {
    Claim { instance_id: Some(&member_id[..1]), ..claim(member_id, generation) }
}

fn pair() -> Scene {
    Scene::stable(&[], [instance("i", "1"), instance("j", "1")])
}

#[test]
fn a_restarted_instance_keeps_its_assignment_and_fences_its_predecessor_for_good() {
    let mut scene = pair();
    scene.is_prompt = false;
    let ticket = scene.join(instance("j", "2"));
    assert!(scene.waits(ticket));
    scene.flush();
    assert_eq!(scene.joined(ticket).unwrap().generation, 1);
    for _ in 0..2 {
        let ticket = scene.sync(as_instance("j-2", 1), &[]);
        assert_eq!(scene.synced(ticket).unwrap(), "j-1");
        assert_eq!(scene.heartbeat(as_instance("i-1", 1)), Ok(()));
        assert_eq!(scene.heartbeat(as_instance("j-1", 1)), Err(FencedInstance));
        assert_eq!(scene.commit(as_instance("j-1", 1), "t", 1), Err(FencedInstance));
        assert_eq!(scene.leave("j-1", Some("j")), Err(FencedInstance));
        assert_eq!(
            scene.join_now(Join { member_id: "j-1".into(), ..instance("j", "") }),
            Err(FencedInstance)
        );
        scene.fail_over();
    }
}

#[test]
fn a_restarted_leader_is_kept_from_assigning() {
    let mut scene = pair();
    let told = scene.join_now(instance("i", "2")).unwrap();
    assert_eq!((&*told.leader, told.skip_assignment, told.members.len()), ("i-2", true, 2));
    let old = scene.join_now(Join { can_skip_assignment: false, ..instance("i", "3") }).unwrap();
    assert_eq!((&*old.leader, old.skip_assignment, old.members.len()), ("i-2", false, 0));
    assert_eq!(scene.state(), Some(State::Stable));
}

#[test]
fn an_instance_that_changes_the_vote_causes_a_rebalance() {
    let mut scene = pair();
    let fenced = scene.join(speaking(instance("j", "2"), &["sticky"]));
    assert_eq!(scene.state(), Some(State::PreparingRebalance));
    scene.join(speaking(instance("j", "3"), &["sticky"]));
    assert_eq!(scene.joined(fenced), Err(FencedInstance));
    let joined = scene.join_now(Join { member_id: "i-1".into(), ..instance("i", "") }).unwrap();
    assert_eq!((joined.generation, &*joined.protocol), (2, "sticky"));
}

#[test]
fn an_instance_outlasts_a_rebalance_that_it_misses_and_another_leads() {
    let mut scene = pair();
    let ticket = scene.join(newcomer("k"));
    scene.leave("", Some("j")).unwrap();
    scene.pass_beating(REBALANCE_MS, as_instance("i-1", 1));
    let joined = scene.joined(ticket).unwrap();
    assert_eq!((&*joined.leader, joined.members.len()), ("c-k", 2));
    assert_eq!(scene.leave("", Some("j")), Err(UnknownMember));
}

#[test]
fn an_instance_may_restart_in_a_full_group() {
    let mut scene = Scene::stable(&[("group.max.size", "1")], [instance("i", "1")]);
    assert_eq!(scene.join_now(instance("i", "2")).unwrap().member_id, "i-2");
}

#[test]
fn a_takeover_that_the_log_refuses_is_refused_and_the_log_catches_up() {
    let mut scene = pair();
    scene.is_prompt = false;
    let ticket = scene.join(instance("j", "2"));
    scene.refuse();
    assert_eq!(scene.joined(ticket), Err(Unavailable));
    scene.flush();
    scene.pass(1000);
    assert_eq!(scene.replayed().describe("g"), scene.groups.describe("g"));
}
