//! The records of the offsets topic, against ones that Kafka 4.4 wrote.

use proptest::collection::vec;
use proptest::prelude::*;
use weirlog_records::{Body, encode_body};

use super::*;

const OFFSET_KEY: &[u8] = b"\0\x01\0\x01g\0\x01t\0\0\0\x01";
const OFFSET_VALUE: &[u8] = b"\0\x04\0\0\0\0\0\0\0*\0\0\0\x07\x06note\0\0\0\x01\xa2\xacd\x18\xb5\
    \x01\0\x10I(\x8aH\xab;Gi\xa4\xd9m\xb1\xd4\xcc\xc6\xd5";
const GROUP_KEY: &[u8] = b"\0\x02\0\x01g";
const GROUP_VALUE: &[u8] = b"\0\x03\0\x08consumer\0\0\0\x01\0\x05range\
    \0&i-1f0ee7bb-d246-4d20-b927-d5d181481b8e\0\0\x01\xa2\xacd\x18=\0\0\0\x01\
    \0&i-1f0ee7bb-d246-4d20-b927-d5d181481b8e\0\x01i\0\x01c\0\n/127.0.0.1\0\x04\x93\xe0\0\0\xaf\xc8\
    \0\0\0\x1a\0\x03\0\0\0\x01\0\x04gr-t\0\0\0\0\0\0\0\0\xff\xff\xff\xff\0\0\
    \0\0\0\x1c\0\0\0\0\0\x01\0\x04gr-t\0\0\0\x02\0\0\0\0\0\0\0\x01\0\0\0\0";

fn replay(scene: &mut Scene, key: &[u8], value: &[u8]) -> Result<(), Unreadable> {
    let mut body = Vec::new();
    encode_body(&mut body, Some(key), Some(value), std::iter::empty());
    scene.groups.replay(&Body::parse(&body).unwrap(), None)
}

fn last_record(scene: &Scene) -> (Vec<u8>, Vec<u8>) {
    let (batch, mut scratch) = (Batch::parse(scene.log.last().unwrap()).unwrap(), Vec::new());
    let body = batch.records(&mut scratch, usize::MAX).unwrap().last().unwrap().unwrap().body;
    (body.key.unwrap().to_vec(), body.value.unwrap().to_vec())
}

#[test]
fn a_group_lives_where_kafka_would_put_it() {
    // The last has the one hash with no absolute value.
    let homes = ["gr-g", "my-group", "🦀", "polygenelubricants"].map(|id| partition_of(id, 50).0);
    assert_eq!(homes, [25, 12, 2, 0]);
}

#[test]
fn an_offset_is_read_and_written_as_kafka_writes_it() {
    let mut scene = Scene::new(&[]);
    replay(&mut scene, OFFSET_KEY, OFFSET_VALUE).unwrap();
    let committed = scene.groups.offset("g", &key("t", 1)).unwrap().clone();
    assert_eq!(
        (committed.offset.0, committed.leader_epoch.0, &*committed.metadata),
        (42, 7, "note\0")
    );
    scene.commit_all(claim("", -1), vec![(key("t", 1), committed)]).unwrap();
    assert_eq!(last_record(&scene), (OFFSET_KEY.to_vec(), OFFSET_VALUE.to_vec()));
}

#[test]
fn a_group_is_read_and_written_as_kafka_writes_it() {
    let mut read = Scene::new(&[]);
    replay(&mut read, GROUP_KEY, GROUP_VALUE).unwrap();
    let member = read.groups.describe("g").unwrap().members.remove(0);

    let mut scene = Scene::new(&[]);
    scene.now_ms = 0x01a2_ac64_183d;
    let profile = Profile {
        instance_id: member.instance_id,
        client_id: member.client_id,
        client_host: member.client_host,
        session_timeout_ms: 45_000,
        rebalance_timeout_ms: 300_000,
        protocols: vec![("range".into(), member.metadata)],
    };
    scene.join(Join { profile, ..newcomer(&member.id[2..]) });
    scene.pass(0);
    scene.sync(claim(&member.id, 1), &[(&member.id, &member.assignment)]);
    assert_eq!(last_record(&scene), (GROUP_KEY.to_vec(), GROUP_VALUE.to_vec()));
}

#[test]
fn a_record_that_is_cut_short_or_unknown_changes_nothing() {
    let mut scene = Scene::new(&[]);
    for (key, value) in [(OFFSET_KEY, OFFSET_VALUE), (GROUP_KEY, GROUP_VALUE)] {
        assert!((0..key.len()).all(|len| replay(&mut scene, &key[..len], value).is_err()));
        assert!((0..value.len()).all(|len| replay(&mut scene, key, &value[..len]).is_err()));
        assert_eq!(replay(&mut scene, key, &[b"\0\x05", &value[2..]].concat()), Err(Unreadable));
    }
    assert_eq!(replay(&mut scene, b"\0\x03\0\x01g", b"of another protocol"), Ok(()));
    assert_eq!(scene.state(), None);
}

proptest! {
    #[test]
    fn a_damaged_record_is_taken_or_refused_as_a_whole(
        is_group: bool,
        damage in vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let (key, value) = if is_group { (GROUP_KEY, GROUP_VALUE) } else { (OFFSET_KEY, OFFSET_VALUE) };
        let (mut scene, mut value) = (Scene::new(&[]), value.to_vec());
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut value) = byte);
        let outcome = replay(&mut scene, key, &value);
        scene.groups.resume(scene.now());
        scene.pass(MINUTE_MS - 1);
        prop_assert_eq!(outcome.is_ok(), scene.state().is_some());
    }
}
