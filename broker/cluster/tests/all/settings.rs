//! Checking and resolving settings.

use weirlog_cluster::settings::{
    Fsync, NodeConfig, SettingError, Settings, TopicConfig, check_topic_setting,
};

fn one(name: &str, value: &str) -> Settings {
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
