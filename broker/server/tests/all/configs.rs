//! Describing and changing settings.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::create_topics_request::CreatableTopicConfig;
use kafka_protocol::messages::{
    AlterConfigsRequest, CreateTopicsRequest, DescribeConfigsRequest,
    IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
};
use weirlog_records::{NodeId, Offset};

use crate::support::*;
use crate::versions::{reassign, reassignment, versions};

const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

#[tokio::test]
async fn a_setting_is_described_with_every_place_that_states_it() {
    let broker = Broker::start(&[("message.max.bytes", "4")], &[plain()]).await;
    let mut peer = broker.connect().await;
    peer.set(EVERY_NODE, "message.max.bytes", "3").await;
    peer.set(NODE_1, "message.max.bytes", "2").await;
    peer.set(T, "max.message.bytes", " +1 ").await;
    for version in versions::<DescribeConfigsRequest>() {
        let mut request = describe_request(&[T, NODE_1, EVERY_NODE])
            .with_include_synonyms(true)
            .with_include_documentation(version >= 3);
        let names = ["max.message.bytes", "message.max.bytes", "nonsense"].map(Into::into);
        request.resources.iter_mut().for_each(|it| it.configuration_keys = Some(names.to_vec()));
        let results = peer.call_at(version, &request).await.unwrap().results;
        let all = [(1, "1"), (2, "2"), (3, "3"), (4, "4"), (5, "1048588")];
        assert_eq!(results.len(), 3);
        for (result, expected) in results.iter().zip([&all[..], &all[1..], &all[2..3]]) {
            let [config] = &result.configs[..] else { panic!("{result:?}") };
            let synonyms =
                config.synonyms.iter().map(|it| (it.source, it.value.as_deref().unwrap()));
            assert_eq!(synonyms.collect::<Vec<_>>(), expected);
            assert_eq!((config.config_source, config.value.as_deref().unwrap()), expected[0]);
            if version >= 3 {
                let documentation = config.documentation.as_deref();
                assert_eq!(
                    (config.config_type, documentation),
                    (3, Some("The largest batch, as sent."))
                );
            }
        }
    }
}

#[tokio::test]
async fn describing_says_what_is_ignored_what_is_read_only_and_what_is_wrong() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    peer.set(T, "preallocate", "TRUE").await;
    let request = describe_request(&[T]).with_include_documentation(true);
    let configs = peer.call(&request).await.unwrap().results.remove(0).configs;
    let ignored = configs.iter().find(|it| it.name.as_str() == "preallocate").unwrap();
    assert_eq!(ignored.value.as_deref(), Some("true"));
    assert!(ignored.documentation.as_ref().unwrap().starts_with("Ignored."));

    let node = peer.settings(NODE_1).await;
    let is_read_only = |name| node.iter().find(|it| it.name.as_str() == name).unwrap().read_only;
    assert_eq!(["num.partitions", "log.retention.ms"].map(is_read_only), [true, false]);
    assert_eq!(peer.setting(NODE_1, "node.id").await, "1 from 4");
    assert_eq!(peer.settings(EVERY_NODE).await, []);

    for version in versions::<DescribeConfigsRequest>() {
        let mut codes = async |resources: &[Resource<'_>]| {
            let response = peer.call_at(version, &describe_request(resources)).await.unwrap();
            response.results.iter().map(|it| answer(it.error_code, ()).err()).collect::<Vec<_>>()
        };
        assert_eq!(
            codes(&[T, (2, "u"), (2, "a/b"), (4, "2"), (4, "x")]).await[..],
            [
                None,
                Some(UnknownTopicOrPartition),
                Some(InvalidTopicException),
                Some(InvalidRequest),
                Some(InvalidRequest)
            ]
        );
        assert_eq!(codes(&[T, (99, "t")]).await, [Some(InvalidRequest); 2]);
    }
}

#[tokio::test]
async fn a_topic_that_is_named_twice_gives_what_each_naming_asks_for() {
    let broker = Broker::start(&[], &[plain()]).await;
    let (mut request, names) = (describe_request(&[T, T]), ["retention.ms", "segment.ms"]);
    for (resource, name) in request.resources.iter_mut().zip(names) {
        resource.configuration_keys = Some(vec![name.into()]);
    }
    let results = broker.connect().await.call(&request).await.unwrap().results;
    let given = results.iter().flat_map(|it| &it.configs).map(|it| it.name.as_str());
    assert_eq!(given.collect::<Vec<_>>(), names);
}

#[tokio::test]
async fn an_answer_is_bounded_however_often_a_topic_is_named() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    let list: Vec<_> = (0..4800).map(|index| format!("{index}:1")).collect();
    peer.set(T, "leader.replication.throttled.replicas", &list.join(",")).await;
    let mut request = describe_request(&[T]).with_include_synonyms(true);
    request.resources = vec![request.resources[0].clone(); 1100];
    let results = peer.call(&request).await.unwrap().results;
    assert_eq!((results[0].error_code, results[1099].error_code), (0, InvalidRequest.code()));
}

#[tokio::test]
async fn a_change_that_is_refused_or_only_validated_changes_nothing() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    let (sound, long) = (("retention.ms", SET, Some("1")), "0:1,".repeat(9000));
    let lags =
        [("min.compaction.lag.ms", SET, Some("2")), ("max.compaction.lag.ms", SET, Some("1"))];
    let cases: &[(Resource, &[Change], _)] = &[
        (T, &[sound, ("segment.ms", SET, Some("0"))], InvalidConfig),
        (T, &[sound, ("nonsense", SET, Some("1"))], InvalidConfig),
        (T, &[("compression.type", SET, Some("gzip"))], InvalidConfig),
        (T, &lags, InvalidConfig),
        (T, &[("retention.ms", APPEND, Some("1"))], InvalidConfig),
        (T, &[("retention.ms", SET, None)], InvalidRequest),
        (T, &[("retention.ms", 9, Some("1"))], InvalidRequest),
        (T, &[sound, sound], InvalidRequest),
        ((2, "u"), &[sound], UnknownTopicOrPartition),
        ((2, "a/b"), &[sound], InvalidTopicException),
        ((2, ""), &[sound], InvalidRequest),
        ((99, "t"), &[sound], InvalidRequest),
        ((4, "2"), &[("log.retention.ms", SET, Some("1"))], InvalidRequest),
        (NODE_1, &[("log.retention.ms", SET, Some("x"))], InvalidRequest),
        (NODE_1, &[("min.insync.replicas", SET, Some("1"))], InvalidConfig),
        (NODE_1, &[("node.id", SET, Some("2"))], InvalidRequest),
        (EVERY_NODE, &[("num.partitions", SET, Some("2"))], InvalidRequest),
    ];
    let before = (peer.settings(T).await, peer.settings(NODE_1).await);
    for version in versions::<IncrementalAlterConfigsRequest>() {
        let mut code = async |request| {
            peer.call_at::<IncrementalAlterConfigsRequest>(version, &request)
                .await
                .unwrap()
                .responses[0]
                .error_code
        };
        for (resource, changes, error) in cases {
            assert_eq!(
                code(alter_request(*resource, changes)).await,
                error.code(),
                "{changes:.80?}"
            );
        }
        let mut twice = alter_request(T, &[sound]);
        twice.resources.push(twice.resources[0].clone());
        assert_eq!(code(twice).await, InvalidRequest.code());
        assert_eq!(code(alter_request(T, &[sound]).with_validate_only(true)).await, 0);
    }
    // Only the last version can carry a value that is too long.
    let too_long = ("leader.replication.throttled.replicas", SET, Some(&*long));
    assert_eq!(peer.alter(T, &[too_long]).await, Err(InvalidConfig));
    assert_eq!((peer.settings(T).await, peer.settings(NODE_1).await), before);
}

#[tokio::test]
async fn a_list_is_edited_from_the_value_in_force() {
    let broker = Broker::start(&[("log.cleanup.policy", "compact")], &[plain()]).await;
    let mut peer = broker.connect().await;
    for version in versions::<IncrementalAlterConfigsRequest>() {
        for (operation, items, expected) in [
            (APPEND, "compact", "compact from 1"),
            (APPEND, "delete,compact", "compact,delete from 1"),
            (SUBTRACT, "compact", "delete from 1"),
            (SUBTRACT, "delete", " from 1"),
            (DELETE, "", "compact from 4"),
        ] {
            let request = alter_request(T, &[("cleanup.policy", operation, Some(items))]);
            assert_eq!(peer.call_at(version, &request).await.unwrap().responses[0].error_code, 0);
            assert_eq!(peer.setting(T, "cleanup.policy").await, expected);
        }
    }
}

#[tokio::test]
async fn alter_configs_replaces_all_of_a_topics_settings() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    for version in versions::<AlterConfigsRequest>() {
        peer.set(T, "retention.bytes", "5000").await;
        for (value, validate_only, expected, left) in [
            (None, false, Err(InvalidRequest), "5000 from 1"),
            (Some("x"), false, Err(InvalidConfig), "5000 from 1"),
            (Some("7000"), true, Ok(()), "5000 from 1"),
            (Some("7000"), false, Ok(()), "-1 from 5"),
        ] {
            let config = AlterableConfig::default()
                .with_name("segment.ms".into())
                .with_value(value.map(Into::into));
            let resource = AlterConfigsResource::default()
                .with_resource_type(T.0)
                .with_resource_name(T.1.into())
                .with_configs(vec![config]);
            let request = AlterConfigsRequest::default()
                .with_resources(vec![resource])
                .with_validate_only(validate_only);
            let response = peer.call_at(version, &request).await.unwrap();
            assert_eq!(answer(response.responses[0].error_code, ()), expected);
            assert_eq!(peer.setting(T, "retention.bytes").await, left);
        }
        assert_eq!(peer.setting(T, "segment.ms").await, "7000 from 1");
    }
}

#[tokio::test]
async fn a_new_topic_is_answered_with_the_settings_in_force() {
    let broker = Broker::start(&[("log.retention.hours", "2")], &[]).await;
    let mut peer = broker.connect().await;
    let own = CreatableTopicConfig::default()
        .with_name("segment.ms".into())
        .with_value(Some("9000".into()));
    let request =
        CreateTopicsRequest::default().with_topics(vec![creatable("t").with_configs(vec![own])]);
    let answered = peer.call(&request).await.unwrap().topics.remove(0).configs.unwrap();
    let answered = answered.into_iter().map(|it| (it.name, it.value, it.config_source));
    let described =
        peer.settings(T).await.into_iter().map(|it| (it.name, it.value, it.config_source));
    assert_eq!(answered.collect::<Vec<_>>(), described.collect::<Vec<_>>());
    assert_eq!(peer.setting(T, "segment.ms").await, "9000 from 1");
    assert_eq!(peer.setting(T, "retention.ms").await, "7200000 from 4");
}

#[tokio::test]
async fn list_config_resources_names_topics_and_brokers() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    for (version, kinds, expected) in [
        (0, &[][..], Ok(vec![])),
        (1, &[], Ok(vec![(8, "1"), NODE_1, T])),
        (1, &[2, 32], Ok(vec![T])),
        (1, &[2, 99], Err(UnsupportedVersion)),
    ] {
        let request = ListConfigResourcesRequest::default().with_resource_types(kinds.to_vec());
        let response = peer.call_at(version, &request).await.unwrap();
        let found = response
            .config_resources
            .iter()
            .map(|it| (it.resource_type, it.resource_name.as_str()));
        assert_eq!(answer(response.error_code, found.collect()), expected);
    }
}

#[tokio::test]
async fn a_setting_takes_effect_at_once_and_outlives_a_restart() {
    let mut broker = Broker::start(&[], &[plain()]).await;
    let large = || batch(&["x".repeat(200)]);
    for (resource, name) in
        [(T, "max.message.bytes"), (NODE_1, "message.max.bytes"), (EVERY_NODE, "message.max.bytes")]
    {
        let mut peer = broker.connect().await;
        peer.set(resource, name, "100").await;
        assert_eq!(peer.produce(large()).await, Err(MessageTooLarge));
        broker = broker.restart(|_| {}).await;
        let mut peer = broker.connect().await;
        assert_eq!(peer.produce(large()).await, Err(MessageTooLarge));
        peer.unset(resource, name).await;
        peer.produce(large()).await.unwrap();
    }
}

#[tokio::test]
async fn a_record_that_kafka_would_have_flushed_outlives_a_power_cut() {
    let lazy = [("weirlog.fsync", "interval"), ("weirlog.fsync.interval.ms", "3600000")];
    let broker = Broker::start(&lazy, &[plain()]).await;
    let mut peer = broker.connect().await;
    peer.set(T, "flush.messages", "1").await;
    assert_eq!(peer.setting(T, "weirlog.fsync").await, "always from 4");
    peer.produce(batch(&["a"])).await.unwrap();
    let broker = broker.power_cut(0).await;
    assert_eq!(broker.connect().await.values("t", 0).await, ["a"]);
}

#[tokio::test]
async fn the_clusters_minimum_in_sync_binds_a_leader_on_another_node() {
    let mut cluster = Cluster::start(&[NO_PUSHBACK, ("min.insync.replicas", "1")]).await;
    cluster.place("t", &[&NODES]).await;
    let (mut leader, mut other) = (cluster.led_by(1).await, cluster.connect(2).await);
    assert_eq!(leader.setting(T, "min.insync.replicas").await, "1 from 4");
    other.set(EVERY_NODE, "min.insync.replicas", "3").await;
    cluster.shut_down(3);
    cluster.until(("t", 0), "node 3 has left", |it| it.isr.len() == 2).await;
    assert_eq!(leader.produce(batch(&["a"])).await, Err(NotEnoughReplicas));

    other.unset(EVERY_NODE, "min.insync.replicas").await;
    assert_eq!(leader.insist(batch(&["b"])).await, 0);
}

#[tokio::test]
async fn kafkas_throttle_on_either_side_holds_a_move_back_until_it_is_raised() {
    let cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&[1]]).await;
    let mut peer = cluster.led_by(1).await;
    peer.insist(stamped(0, 0, &["a"])).await;
    let mut sequence = 1..;
    for (side, node, to) in [("leader", 1, &[1, 2][..]), ("follower", 3, &NODES)] {
        peer.insist(stamped(0, sequence.next().unwrap(), &["a"])).await;
        let (rate, name) = (format!("{side}.replication.throttled.rate"), node.to_string());
        let mut throttled = cluster.connect(node).await;
        throttled.set((4, &name), &rate, "1").await;
        peer.set(T, &format!("{side}.replication.throttled.replicas"), &format!("0:{node}")).await;
        reassign(&mut peer, 0, reassignment(0, Some(to))).await.unwrap();

        // The first batch goes on credit, which at this rate takes over a minute to pay.
        let copied = (NodeId(to.len() as i32), Offset(1));
        cluster
            .until(("t", 0), "one batch is copied", |it| it.replica_ends.contains(&copied))
            .await;
        peer.insist(stamped(0, sequence.next().unwrap(), &["a"])).await;
        assert!(peer.describe().await.partitions[0].replica_ends.contains(&copied));

        throttled.set((4, &name), &rate, "1000000").await;
        assert_eq!(cluster.in_sync("t", 0).await.replicas.len(), to.len());
    }
}
