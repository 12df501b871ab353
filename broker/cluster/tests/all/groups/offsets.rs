//! Committing, deleting and expiring offsets.

use GroupError::*;

use super::*;

const OUTSIDER: Claim<'static> = Claim { member_id: "", instance_id: None, generation: -1 };

#[test]
fn only_a_member_of_this_generation_commits_unless_the_group_is_empty() {
    assert_eq!(Scene::new(&[]).commit(claim("c-a", 1), "t", 1), Err(NotFound));
    let mut scene = Scene::stable(&[], [newcomer("a")]);
    assert_eq!(scene.commit(OUTSIDER, "t", 1), Err(UnknownMember));
    assert_eq!(scene.commit(claim("c-a", 0), "t", 1), Err(IllegalGeneration));
    scene.join_now(returning("c-a")).unwrap();
    assert_eq!(scene.commit(claim("c-a", 2), "t", 1), Err(RebalanceInProgress));
    assert_eq!(scene.offset("t"), None);
    scene.leave("c-a", None).unwrap();
    scene.commit(OUTSIDER, "t", 1).unwrap();
    assert_eq!(scene.offset("t"), Some(1));
}

#[test]
fn commits_share_a_batch_and_count_only_once_it_is_committed() {
    let mut scene = Scene::new(&[]);
    scene.is_prompt = false;
    let tickets = [1, 2, 3].map(|offset| scene.commit(OUTSIDER, "t", offset).unwrap());
    let batch = scene.send();
    let later = scene.commit(OUTSIDER, "t", 4).unwrap();
    assert!(scene.offset("t").is_none() && scene.waits(tickets[0]) && !scene.groups.has_write());
    scene.land(batch);
    assert_eq!((tickets.map(|it| scene.written(it)), scene.offset("t")), ([Ok(()); 3], Some(3)));
    scene.refuse();
    assert_eq!((scene.written(later), scene.offset("t")), (Err(Unavailable), Some(3)));
}

#[test]
fn a_commit_that_timed_out_counts_if_it_lands_after_all() {
    let mut scene = Scene::new(&[]);
    scene.is_prompt = false;
    let sent = scene.commit(OUTSIDER, "t", 1).unwrap();
    let batch = scene.send();
    let unsent = scene.commit(OUTSIDER, "t", 2).unwrap();
    scene.pass(5000);
    assert_eq!([sent, unsent].map(|it| scene.written(it)), [Err(Unavailable); 2]);
    scene.land(batch);
    scene.flush();
    assert_eq!(scene.offset("t"), Some(1));
}

#[test]
fn long_metadata_fails_its_own_partition_only() {
    let mut scene = Scene::new(&[("offset.metadata.max.bytes", "3")]);
    let noted = |topic, note: &str| {
        (key(topic, 0), Committed { metadata: note.into(), ..scene.offset_now(topic, 1) })
    };
    let (verdicts, _) =
        scene.commit_all(OUTSIDER, vec![noted("t", "four"), noted("u", "äöü")]).unwrap();
    assert_eq!(verdicts, [Err(MetadataTooLarge), Ok(())]);
    assert_eq!((scene.offset("t"), scene.offset("u")), (None, Some(1)));
}

#[test]
fn no_batch_is_over_the_limit_and_a_large_group_is_deleted_in_several() {
    let mut scene = Scene::new(&[]);
    scene.groups.set_max_batch_bytes(500);
    let all: Vec<_> = (0..100).map(|index| (key("t", index), scene.offset_now("t", 1))).collect();
    assert_eq!(scene.commit_all(OUTSIDER, all.clone()), Err(TooLarge));
    scene.is_prompt = false;
    for some in all.chunks(2) {
        scene.commit_all(OUTSIDER, some.to_vec()).unwrap();
    }
    scene.flush();
    assert_eq!(scene.groups.offsets("g").count(), 100);
    let ticket = scene.delete().unwrap();
    assert_eq!((scene.written(ticket), scene.state()), (Ok(()), None));
    assert!(scene.log.iter().all(|batch| batch.len() <= 500));
    assert_eq!(scene.replayed().list().count(), 0);
}

#[test]
fn deleting_a_group_takes_the_commits_before_it_and_spares_those_after() {
    let mut scene = Scene::stable(&[], [newcomer("a")]);
    assert_eq!(scene.delete(), Err(NotEmpty));
    scene.leave("c-a", None).unwrap();
    scene.is_prompt = false;
    scene.commit(OUTSIDER, "t", 1).unwrap();
    scene.delete().unwrap();
    scene.commit(OUTSIDER, "u", 2).unwrap();
    scene.flush();
    assert_eq!((scene.offset("t"), scene.offset("u")), (None, Some(2)));
    assert_eq!(scene.replayed().describe("g"), scene.groups.describe("g"));
}

#[test]
fn a_member_that_comes_while_its_group_is_being_deleted_stays() {
    let mut scene = Scene::new(&[]);
    scene.commit(OUTSIDER, "t", 1).unwrap();
    scene.is_prompt = false;
    scene.delete().unwrap();
    let ticket = scene.join(newcomer("a"));
    scene.flush();
    scene.pass(0);
    assert_eq!((scene.joined(ticket).unwrap().generation, scene.offset("t")), (1, None));
}

#[test]
fn offsets_can_be_deleted_only_for_topics_that_the_group_is_known_not_to_read() {
    let delete = |join| {
        let mut scene = Scene::stable(&[], [join]);
        for topic in ["t", "u"] {
            scene.commit(claim("c-a", 1), topic, 1).unwrap();
        }
        scene.fail_over();
        let keys = vec![key("t", 0), key("u", 0)];
        let verdicts =
            scene.ask(|groups, ticket, now| groups.delete_offsets("g", keys, ticket, now)).0;
        (verdicts, scene.groups.offsets("g").count())
    };
    assert_eq!(delete(newcomer("a")), (Ok(vec![Err(Subscribed), Ok(())]), 1));
    assert_eq!(
        delete(Join { protocol_type: "connect".into(), ..newcomer("a") }),
        (Err(NotEmpty), 2)
    );
    let mut garbled = newcomer("a");
    garbled.profile.protocols[0].1 = Bytes::from_static(b"\0\0\x7f\xff\xff\xff");
    assert_eq!(delete(garbled), (Ok(vec![Err(Subscribed); 2]), 2));
}

#[test]
fn a_group_keeps_the_offsets_that_it_reads_until_it_has_been_empty_for_the_retention() {
    let mut scene = Scene::stable(&[], [newcomer("a")]);
    scene.commit(claim("c-a", 1), "t", 1).unwrap();
    scene.commit(claim("c-a", 1), "u", 1).unwrap();
    scene.pass_beating(9 * MINUTE_MS, claim("c-a", 1));
    assert_eq!(scene.offset("u"), Some(1));
    scene.pass_beating(2 * MINUTE_MS, claim("c-a", 1));
    assert_eq!((scene.offset("t"), scene.offset("u")), (Some(1), None));

    scene.leave("c-a", None).unwrap();
    scene.pass(5 * MINUTE_MS);
    scene.fail_over();
    scene.pass(4 * MINUTE_MS);
    assert_eq!(scene.offset("t"), Some(1));
    scene.pass(MINUTE_MS);
    assert_eq!((scene.state(), scene.replayed().list().count()), (None, 0));
    assert_eq!((scene.groups.next_tick_ms(), scene.groups.weight_bytes()), (None, 0));
}

#[test]
fn without_members_each_offset_expires_by_its_own_commit_or_its_own_retention() {
    for mut scene in [Scene::new(&[]), Scene::pair()] {
        scene.pass(SESSION_MS);
        scene.commit(OUTSIDER, "t", 1).unwrap();
        scene.pass(5 * MINUTE_MS);
        scene.commit(OUTSIDER, "u", 1).unwrap();
        let brief = Committed { expires_at: Some(scene.now().wall), ..scene.offset_now("v", 1) };
        scene.commit_all(OUTSIDER, vec![(key("v", 0), brief)]).unwrap();
        scene.fail_over();
        scene.pass(MINUTE_MS);
        assert_eq!(["t", "u", "v"].map(|it| scene.offset(it)), [Some(1), Some(1), None]);
        scene.pass(5 * MINUTE_MS);
        assert_eq!(["t", "u"].map(|it| scene.offset(it)), [None, Some(1)]);
    }
}

#[test]
fn expiry_does_not_overtake_a_commit_that_is_on_its_way() {
    let mut scene = Scene::new(&[]);
    scene.commit(OUTSIDER, "t", 1).unwrap();
    scene.pass(10 * MINUTE_MS - 1);
    scene.is_prompt = false;
    scene.commit(OUTSIDER, "t", 2).unwrap();
    scene.pass(1);
    scene.flush();
    assert_eq!(scene.offset("t"), Some(2));
}

#[test]
fn a_deleted_topic_loses_its_offsets_and_its_successor_keeps_its_own() {
    let mut scene = Scene::new(&[]);
    let both = [0, 1].map(|index| (key("t", index), scene.offset_now("t", 9)));
    scene.commit_all(OUTSIDER, both.to_vec()).unwrap();
    scene.is_prompt = false;
    scene.commit_all(OUTSIDER, vec![(key("t", 0), scene.offset_now("successor", 1))]).unwrap();
    scene.groups.drop_deleted(|id| id == topic_id("t"), scene.now());
    scene.flush();
    assert_eq!((scene.offset("t"), scene.groups.offsets("g").count()), (Some(1), 1));
}
