//! Any mix of requests, delays and failed writes.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Arrive { instance: Option<u8>, takes_member_id: bool },
    Return(usize),
    Sync(usize),
    Leave(usize),
    Commit(Option<usize>, i32),
    DeleteOffset(i32),
    Delete,
    Pass(u64),
    Send,
    Land,
    Refuse,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => (prop::option::of(0..2_u8), any::<bool>())
            .prop_map(|(instance, takes_member_id)| Step::Arrive { instance, takes_member_id }),
        4 => (0..4_usize).prop_map(Step::Return),
        4 => (0..4_usize).prop_map(Step::Sync),
        2 => (0..4_usize).prop_map(Step::Leave),
        4 => (prop::option::of(0..4_usize), 0..3).prop_map(|(who, index)| Step::Commit(who, index)),
        1 => (0..3).prop_map(Step::DeleteOffset),
        1 => Just(Step::Delete),
        4 => prop::sample::select(vec![0, 0, 1000, 6000, 11 * MINUTE_MS]).prop_map(Step::Pass),
        4 => Just(Step::Send),
        4 => Just(Step::Land),
        1 => Just(Step::Refuse),
    ]
}

/// Gives the ticket that is now owed an answer.
fn play(scene: &mut Scene, sent: &mut Option<Vec<u8>>, step: Step) -> Option<Ticket> {
    let members = scene.state().map(|_| scene.members()).unwrap_or_default();
    let member =
        |who: usize| members.get(who % members.len().max(1)).map_or("nobody", String::as_str);
    let generation = scene.answers.values().rev().find_map(|answer| match answer {
        Answer::Join(Ok(joined)) => Some(joined.generation),
        _ => None,
    });
    let claim_of = |who| claim(member(who), generation.unwrap_or(0));
    match step {
        Step::Arrive { instance, takes_member_id } => {
            let mut join = Join { takes_member_id, ..newcomer(&scene.tickets.to_string()) };
            join.profile.instance_id = instance.map(|it| it.to_string());
            return Some(scene.join(join));
        }
        Step::Return(who) => return Some(scene.join(returning(member(who)))),
        Step::Sync(who) => return Some(scene.sync(claim_of(who), &[(member(0), b"all")])),
        Step::Commit(who, index) => {
            let offsets = vec![(key("u", index), scene.offset_now("u", scene.tickets as i64))];
            return Some(scene.commit_all(who.map_or(claim("", -1), claim_of), offsets).ok()?.1);
        }
        Step::DeleteOffset(index) => {
            let keys = vec![key("u", index)];
            let (outcome, ticket) =
                scene.ask(|groups, ticket, now| groups.delete_offsets("g", keys, ticket, now));
            return outcome.ok().map(|_| ticket);
        }
        Step::Delete => return scene.delete().ok(),
        Step::Leave(who) => assert_eq!(scene.leave(member(who), None).is_err(), members.is_empty()),
        Step::Pass(ms) => scene.pass(ms),
        Step::Send if scene.groups.has_write() => *sent = Some(scene.send()),
        Step::Refuse if scene.groups.has_write() => scene.refuse(),
        Step::Land => scene.land(sent.take()?),
        Step::Send | Step::Refuse => {}
    }
    None
}

proptest! {
    #[test]
    fn offsets_are_always_those_of_the_log_and_every_request_is_answered_once(steps in vec(step(), 0..120)) {
        let (mut scene, mut sent, mut owed) = (Scene::new(&[]), None, BTreeSet::new());
        scene.is_prompt = false;
        for step in steps {
            owed.extend(play(&mut scene, &mut sent, step));
            prop_assert!(scene.groups.offsets("g").eq(scene.replayed().offsets("g")));
        }
        play(&mut scene, &mut sent, Step::Land);
        scene.flush();
        scene.pass(30 * MINUTE_MS);
        prop_assert_eq!(scene.answers.keys().copied().collect::<BTreeSet<_>>(), owed);
        prop_assert_eq!((scene.groups.weight_bytes(), scene.groups.next_tick_ms()), (0, None));
        prop_assert_eq!(scene.replayed().list().count(), 0);
    }
}
