//! Changes of settings in the metadata, and the guards on the offsets topic.

use weirlog_cluster::groups::OFFSETS_TOPIC;
use weirlog_cluster::settings::{Edit, Settings, Side};
use weirlog_cluster::{Command, Layout, PipelineRequest, Refusal, Resource, TopicRequest};
use weirlog_records::NodeId;

use crate::settings::one;
use crate::support::{Left, World, ids};

const MINIMUM: &str = "min.insync.replicas";
const UNCLEAN: &str = "unclean.leader.election.enable";

fn edit(resource: Resource, name: &str, edit: Edit) -> Command {
    Command::Configure { resource, edits: vec![(name.into(), edit)], keeps_others: true }
}

fn set(world: &mut World, resource: Resource, name: &str, value: &str) {
    world.0.apply(edit(resource, name, Edit::Set(value.into()))).unwrap();
}

fn start_with(world: &mut World, node: i32, settings: Settings) {
    world.0.apply(Command::StartedWith { node: NodeId(node), settings }).unwrap();
}

#[test]
fn lowering_the_minimum_anywhere_ends_the_eligibility_of_replicas_that_will_fall_behind() {
    let ways: [fn(&mut World); 3] = [
        |world| set(world, Resource::Topic("t".into()), MINIMUM, "1"),
        |world| set(world, Resource::Cluster, MINIMUM, "1"),
        |world| (1..=3).for_each(|node| start_with(world, node, one(MINIMUM, "1"))),
    ];
    for lower in ways {
        let mut world = World::with(3, &[1, 2, 3], &[]);
        world.fence(&[3, 2]);
        assert_eq!(world.held().elr, ids(&[2]));
        lower(&mut world);
        world.fence(&[1]);
        world.restart(2, Left::Everything);
        assert_eq!((world.leader(), &world.held().elr), (None, &ids(&[1])));
    }
}

#[test]
fn allowing_unclean_elections_for_the_cluster_gives_a_waiting_partition_a_leader() {
    let mut world = World::with(2, &[1, 2], &[]);
    world.fence(&[2, 1]);
    world.restart(2, Left::Everything);
    assert_eq!(world.leader(), None);
    set(&mut world, Resource::Cluster, UNCLEAN, "true");
    assert_eq!(world.leader(), Some(2));
}

#[test]
fn nodes_that_were_started_with_different_defaults_all_take_the_safest() {
    let mut world = World::with(4, &[1, 2, 3], &[]);
    let lax: Settings = one(MINIMUM, "1").into_iter().chain(one(UNCLEAN, "TRUE")).collect();
    let in_force = |world: &World| {
        let config = world.0.topic_config(world.0.topic("t").unwrap(), NodeId(1), &lax);
        (config.min_insync_replicas, config.unclean_leader_election)
    };
    start_with(&mut world, 1, lax.clone());
    start_with(&mut world, 4, one(MINIMUM, "3").into_iter().chain(one(UNCLEAN, "false")).collect());
    assert_eq!(in_force(&world), (3, false));
    world.0.apply(Command::Unregister { node: NodeId(4) }).unwrap();
    assert_eq!(in_force(&world), (2, false), "two nodes have the defaults");
    start_with(&mut world, 2, lax.clone());
    start_with(&mut world, 3, lax.clone());
    assert_eq!(in_force(&world), (1, true));
}

#[test]
fn a_rate_binds_only_the_replicas_that_their_topic_lists() {
    let mut world = World::with(3, &[1, 2, 3], &[]);
    set(&mut world, Resource::Cluster, "leader.replication.throttled.rate", "10");
    set(&mut world, Resource::Node(NodeId(2)), "leader.replication.throttled.rate", "20");
    for (list, expected) in [
        ("", [None; 3]),
        ("0:1, 1:2", [Some(10), None, None]),
        ("*", [Some(10), Some(20), Some(10)]),
    ] {
        set(&mut world, Resource::Topic("t".into()), "leader.replication.throttled.replicas", list);
        let rates = |side| {
            [1, 2, 3].map(|node| world.0.replica_bytes_per_second(world.id(), NodeId(node), side))
        };
        assert_eq!((rates(Side::Leader), rates(Side::Follower)), (expected, [None; 3]));
    }
}

#[test]
fn nothing_that_would_lose_or_misplace_offsets_is_carried_out() {
    let mut world = World::of(1);
    let compact = one("cleanup.policy", "compact");
    let create = |name: &str, settings| {
        let layout = Layout::Spread { partitions: 2, replication_factor: None };
        Command::CreateTopic { name: name.into(), layout, settings }
    };
    let squatter = world.0.apply(create("__consumer.offsets", Settings::new()));
    assert!(matches!(squatter, Err(Refusal::NameCollision { .. })));
    let plain = world.0.apply(create(OFFSETS_TOPIC, Settings::new()));
    assert!(matches!(plain, Err(Refusal::Internal { .. })));
    world.0.apply(create(OFFSETS_TOPIC, compact.clone())).unwrap();

    let apply = |name: &str, partitions, dead_letters: Option<&str>| {
        let pipeline = dead_letters.map(|to| PipelineRequest {
            definition: "stages".into(),
            dead_letter_topics: vec![to.into()],
            ..PipelineRequest::default()
        });
        let (name, settings) = (name.into(), compact.clone());
        let topic = TopicRequest {
            name,
            partitions: Some(partitions),
            settings,
            pipeline,
            ..TopicRequest::default()
        };
        Command::Apply { topics: vec![topic], authorship: Default::default() }
    };
    let policy = |change| edit(Resource::Topic(OFFSETS_TOPIC.into()), "cleanup.policy", change);
    let before = world.0.clone();
    for command in [
        Command::DeleteTopic { id: world.id().topic },
        Command::AddPartitions { topic: OFFSETS_TOPIC.into(), count: 3, replicas: None },
        apply(OFFSETS_TOPIC, 3, None),
        apply(OFFSETS_TOPIC, 2, Some("dead")),
        apply("t", 1, Some(OFFSETS_TOPIC)),
        policy(Edit::Set("compact,delete".into())),
        policy(Edit::Delete),
    ] {
        assert!(
            matches!(world.0.apply(command.clone()), Err(Refusal::Internal { .. })),
            "{command:?}"
        );
        assert_eq!(world.0, before);
    }
    world.0.apply(apply(OFFSETS_TOPIC, 2, None)).unwrap();
    set(&mut world, Resource::Topic(OFFSETS_TOPIC.into()), "segment.ms", "60000");
}
