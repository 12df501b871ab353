//! Checking and resolving settings.

use weirlog_cluster::settings::{
    Fsync, NodeConfig, Setting, SettingError, Settings, TopicConfig, check_node_setting,
    check_topic_setting, why_ignored,
};

pub fn one(name: &str, value: &str) -> Settings {
    Settings::from([(name.to_owned(), value.to_owned())])
}

#[test]
fn with_fewer_than_three_replicas_safety_comes_from_the_disk() {
    let defaults = |replicas| {
        let config = TopicConfig::resolve(&Settings::new(), &Settings::new(), replicas);
        (config.fsync, config.min_insync_replicas)
    };
    assert_eq!([2, 3].map(defaults), [(Fsync::Always, 1), (Fsync::Interval, 2)]);
}

#[test]
fn a_topic_overrides_its_node() {
    let (own, node) = (one("max.message.bytes", "1"), one("message.max.bytes", "2"));
    assert_eq!(TopicConfig::resolve(&own, &node, 1).max_message_bytes, 1);
    assert_eq!(TopicConfig::resolve(&Settings::new(), &node, 1).max_message_bytes, 2);
}

#[test]
fn no_more_replicas_are_asked_for_than_there_are() {
    let config = TopicConfig::resolve(&one("min.insync.replicas", "2"), &Settings::new(), 1);
    assert_eq!(config.min_insync_replicas, 1);
}

#[test]
fn a_misspelt_name_gets_a_suggestion_only_if_one_is_near() {
    for (name, nearest) in [("retenton.ms", Some("retention.ms".into())), ("zzz", None)] {
        let unknown = SettingError::Unknown { name: name.into(), nearest };
        assert_eq!(check_topic_setting(name, "1"), Err(unknown));
    }
}

#[test]
fn a_wrong_value_is_told_what_would_do() {
    assert_eq!(check_topic_setting("retention.ms", "-1"), Ok(()));
    assert_eq!(
        check_topic_setting("retention.ms", "-2").unwrap_err().to_string(),
        r#""retention.ms" cannot be "-2": it takes a whole number from -1 up"#
    );
    assert_eq!(
        NodeConfig::resolve(&one("auto.create.topics.enable", "\n")).unwrap_err().to_string(),
        r#""auto.create.topics.enable" cannot be "\n": it takes "true" or "false""#
    );
}

#[test]
fn values_are_read_as_kafka_reads_them() {
    for (name, taken, refused) in [
        (
            "cleanup.policy",
            &["", " compact , delete", "delete,delete"][..],
            &["compact,", "Compact"][..],
        ),
        ("preallocate", &["TRUE", " false"], &["1", ""]),
        ("retention.bytes", &["-7", "+5"], &["1.0", "9223372036854775808"]),
        ("min.cleanable.dirty.ratio", &["0", "1e-1"], &["1.1", "NaN"]),
        ("compression.gzip.level", &["-1", "9"], &["0", "10"]),
        ("leader.replication.throttled.replicas", &["*", "0:1,,1:1"], &["*,0:1", "0", "0:-1"]),
    ] {
        assert!(taken.iter().all(|value| check_topic_setting(name, value).is_ok()), "{name}");
        assert!(refused.iter().all(|value| check_topic_setting(name, value).is_err()), "{name}");
    }
}

#[test]
fn a_setting_without_effect_is_said_to_be_ignored_or_is_refused_with_the_reason() {
    assert!(
        why_ignored("segment.index.bytes").is_some() && why_ignored("log.preallocate").is_some()
    );
    assert_eq!(why_ignored("flush.ms"), None);
    for (name, value, reason) in [
        ("compression.type", "zstd", "on the producer"),
        ("remote.storage.enable", "true", "no tiered storage"),
        ("message.downconversion.enable", "false", "removed in Kafka 4"),
    ] {
        assert!(check_topic_setting(name, value).unwrap_err().to_string().contains(reason));
    }
}

#[test]
fn kafkas_flush_settings_are_met_by_syncing_at_least_as_often() {
    for (name, value, expected) in [
        ("flush.messages", "10000", Fsync::Always),
        ("flush.ms", "999", Fsync::Always),
        ("flush.ms", "1000", Fsync::Interval),
    ] {
        assert_eq!(TopicConfig::resolve(&one(name, value), &Settings::new(), 3).fsync, expected);
    }
    let never = one("flush.ms", &i64::MAX.to_string());
    assert_eq!(TopicConfig::resolve(&never, &Settings::new(), 1).fsync, Fsync::Always);
}

#[test]
fn of_a_nodes_spellings_the_finest_unit_wins() {
    let mut node = Settings::new();
    for (name, value, expected) in [
        ("log.retention.hours", "-1", None),
        ("log.retention.hours", "2", Some(7_200_000)),
        ("log.retention.minutes", "2", Some(120_000)),
        ("log.retention.ms", "2", Some(2)),
    ] {
        node.extend(one(name, value));
        assert_eq!(TopicConfig::resolve(&Settings::new(), &node, 1).retention_ms, expected);
    }
}

#[test]
fn every_default_is_a_value_that_its_setting_takes() {
    NodeConfig::resolve(&Settings::new()).unwrap();
    for setting in Setting::all() {
        let Some(default) = setting.default_value(3) else { continue };
        setting.topic_name.inspect(|name| check_topic_setting(name, &default).unwrap());
        setting.node_name.inspect(|name| check_node_setting(name, &default).unwrap());
    }
}

#[test]
fn the_manual_gives_every_setting_with_its_default_and_meaning() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let manual = std::fs::read_to_string(path).unwrap().replace('`', "");
    for setting in Setting::all() {
        let name = setting.topic_name.or(setting.node_name).unwrap();
        let row = manual.lines().find(|line| line.starts_with(&format!("| {name} |")));
        let row = row.unwrap_or_else(|| panic!("{name} has no row"));
        let default = setting.default_value(3).unwrap_or_default();
        let default = default.replace(&i64::MAX.to_string(), "no limit");
        for part in [setting.node_name.unwrap_or(name), &default, setting.meaning] {
            assert!(row.contains(part), "{name} lacks {part:?}");
        }
    }
}

#[test]
fn a_node_is_not_started_with_a_setting_that_would_have_no_effect_there() {
    for name in ["node.id", "follower.replication.throttled.rate"] {
        assert!(matches!(NodeConfig::resolve(&one(name, "1")), Err(SettingError::Invalid { .. })));
    }
}
