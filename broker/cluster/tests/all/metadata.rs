//! The commands on the metadata.

use weirlog_cluster::settings::Settings;
use weirlog_cluster::{
    Authorship, Change, Command, Identity, MAX_PARTITIONS, Metadata, Outcome, PipelineRequest,
    Refusal, Registration, TopicRequest,
};
use weirlog_records::{PipelineVersion, Timestamp};

use crate::support::{Left, World};

fn cluster(nodes: i32, seed: u8) -> Metadata {
    let mut world = World::default();
    let identity = Identity { cluster_id: [seed; 16], id_key: [seed; 16] };
    (0..nodes).for_each(|node| world.admit(Registration { identity, ..world.registration(node) }));
    world.0
}

fn topic(name: &str, partitions: i32, dead_letters: Option<&str>) -> TopicRequest {
    let pipeline = dead_letters.map(|to| PipelineRequest {
        definition: "stages".into(),
        dead_letter_topics: vec![to.into()],
        ..PipelineRequest::default()
    });
    let (name, partitions, settings) = (name.into(), Some(partitions), Settings::new());
    TopicRequest { name, partitions, settings, pipeline, ..TopicRequest::default() }
}

fn apply(metadata: &mut Metadata, topics: &[TopicRequest]) -> Result<Outcome, Refusal> {
    let at = Timestamp(metadata.revision() as i64);
    metadata.apply(Command::Apply {
        topics: topics.to_vec(),
        authorship: Authorship { at, ..Authorship::default() },
    })
}

#[test]
fn leaders_are_dealt_round_the_nodes_with_three_replicas_each() {
    let mut metadata = cluster(4, 1);
    apply(&mut metadata, &[topic("a", 3, None), topic("b", 2, None)]).unwrap();
    let partitions = || metadata.topics().flat_map(|topic| &topic.partitions);
    assert!(partitions().map(|held| held.leader.unwrap().0).eq([0, 1, 2, 3, 0]));
    assert!(partitions().all(|held| held.replicas.len() == 3 && held.isr == held.replicas));
}

#[test]
fn a_node_that_returns_leads_under_new_epochs_in_the_same_cluster() {
    let mut metadata = cluster(2, 1);
    let unreplicated = TopicRequest { replication_factor: Some(1), ..topic("t", 2, None) };
    apply(&mut metadata, &[unreplicated]).unwrap();
    let mut world = World(metadata);
    world.restart(1, Left::Everything);
    let World(metadata) = world;
    let partitions = &metadata.topic("t").unwrap().partitions;
    // One epoch passes with no leader, while the node starts.
    let leaderships = partitions.iter().map(|held| (held.leader.unwrap().0, held.leader_epoch.0));
    assert!(leaderships.eq([(0, 0), (1, 2)]));
    assert_eq!(metadata.identity(), cluster(1, 1).identity());
}

#[test]
fn applying_twice_changes_nothing_and_a_removal_is_a_version() {
    let mut metadata = cluster(1, 1);
    apply(&mut metadata, &[topic("t", 1, Some("dead"))]).unwrap();
    let unchanged = Change { topic: "t".into(), ..Change::default() };
    let again = apply(&mut metadata, &[topic("t", 1, Some("dead"))]);
    assert_eq!(again, Ok(Outcome::Applied(vec![unchanged])));
    apply(&mut metadata, &[topic("t", 1, None)]).unwrap();
    assert_eq!(metadata.topic("t").unwrap().pipeline_version, PipelineVersion(2));
}

#[test]
fn a_missing_dead_letter_topic_is_created_and_a_described_one_is_as_described() {
    let mut metadata = cluster(1, 1);
    let topics = [topic("t", 4, Some("x")), topic("u", 4, Some("y")), topic("y", 2, None)];
    apply(&mut metadata, &topics).unwrap();
    let [x, y] = ["x", "y"].map(|name| metadata.topic(name).unwrap());
    assert_eq!((x.partitions.len(), &*x.settings["retention.ms"]), (1, "2592000000"));
    assert_eq!((y.partitions.len(), y.settings.len()), (2, 0));
}

#[test]
fn one_refused_topic_leaves_all_as_it_was() {
    let mut metadata = cluster(1, 1);
    apply(&mut metadata, &[topic("a.b", 2, None)]).unwrap();
    let before = metadata.clone();
    for (wrong, reason) in [
        (topic("a.b", 1, None), "cannot shrink"),
        (TopicRequest { replication_factor: Some(2), ..topic("a.b", 2, None) }, "be changed"),
        (topic("a_b", 1, None), "collides"),
        (topic("..", 1, None), "not a valid topic name"),
        (topic("t", 1, Some("t")), "its own dead-letter topic"),
        (topic("t", MAX_PARTITIONS as i32 - 2, None), "it takes 1 to 19997"),
    ] {
        let refusal = apply(&mut metadata, &[topic("fine", 1, None), wrong]).unwrap_err();
        assert!(refusal.to_string().contains(reason), "{refusal}");
        assert_eq!(metadata, before);
    }
}

#[test]
fn only_a_topic_that_this_cluster_deleted_counts_as_deleted() {
    let (mut metadata, mut stranger) = (cluster(1, 1), cluster(1, 2));
    let earlier = metadata.clone();
    apply(&mut stranger, &[topic("t", 1, None)]).unwrap();
    apply(&mut metadata, &[topic("t", 1, None)]).unwrap();
    let id = metadata.topic("t").unwrap().id;
    assert!([&metadata, &earlier, &stranger].iter().all(|image| !image.was_deleted(id)));

    metadata.apply(Command::DeleteTopic { id }).unwrap();
    apply(&mut metadata, &[topic("t", 1, None)]).unwrap();
    assert!(metadata.was_deleted(id) && metadata.topic("t").unwrap().id != id);
}

#[test]
fn blocks_of_producer_ids_do_not_overlap() {
    let mut metadata = cluster(1, 1);
    for ids in [0..1000, 1000..2000] {
        assert_eq!(metadata.apply(Command::ReserveProducerIds), Ok(Outcome::ProducerIds(ids)));
    }
}

#[test]
fn a_change_is_refused_if_its_topic_has_changed_since_it_was_checked() {
    let mut metadata = cluster(1, 1);
    for between in [topic("t", 1, None), topic("t", 2, None), topic("t", 2, Some("dead"))] {
        let checked = [TopicRequest { based_on: Some(metadata.basis("t")), ..topic("t", 3, None) }];
        apply(&mut metadata.clone(), &checked).unwrap();
        apply(&mut metadata, &[between]).unwrap();
        assert_eq!(
            apply(&mut metadata, &checked),
            Err(Refusal::TopicChanged { topic: "t".into() })
        );
    }
}

#[test]
fn only_the_active_versions_fill_ends_the_filling() {
    let mut metadata = cluster(1, 1);
    for dead_letters in ["one", "two"] {
        let mut request = topic("t", 1, Some(dead_letters));
        request.pipeline.as_mut().unwrap().fills = true;
        apply(&mut metadata, &[request]).unwrap();
    }
    let topic = metadata.topic("t").unwrap().id;
    let is_filling = [1, 2].map(|number| {
        metadata
            .apply(Command::Filled { topic, version: PipelineVersion(number), faults: 0 })
            .unwrap();
        metadata.topic("t").unwrap().pipeline.as_ref().unwrap().is_filling
    });
    assert_eq!(is_filling, [true, false]);
}
