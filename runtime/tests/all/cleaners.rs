//! The bundled retention and compaction plugins do what docs/plugins.md says.

use serde_json::json;
use weirlog_abi::host::{Call, Group, Header, Log, Record, Retention, Segment, Verdict};
use weirlog_runtime::Plugin;

use crate::bundled::{assert_verdicts, load, try_load, valued};

const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const TODAY: i64 = 1000;

/// Where a log starts whose segments have ten records each, were all written on `day`, and span
/// these days by their own times.
fn start(plugin: &Plugin, day: i64, spans: &[(i64, i64)], groups: &[(&str, i64)]) -> Retention {
    let segment = |(index, (least, most)): (i64, &(i64, i64))| Segment {
        first_offset: 10 * index,
        last_offset: 10 * index + 9,
        size_bytes: 100,
        min_event_ms: least * DAY_MS,
        max_event_ms: most * DAY_MS,
        first_append_ms: day * DAY_MS,
        last_append_ms: day * DAY_MS,
    };
    let segments = &(0..).zip(spans).map(segment).collect::<Vec<_>>();
    let groups = &groups
        .iter()
        .map(|&(name, committed_offset)| Group { name, committed_offset })
        .collect::<Vec<_>>();
    let end_offset = 10 * spans.len() as i64;
    plugin.retain(&Log { now_ms: TODAY * DAY_MS, start_offset: 0, end_offset, segments, groups })
}

#[test]
fn consumed_follows_the_slowest_named_group_and_waits_for_one_that_has_no_offset() {
    let plugin = load("consumed", json!({ "groups": ["fast", "slow"], "min_age": "2 days" }));
    let ask = |day, groups: &[_]| start(&plugin, day, &[(0, 0); 3], groups);
    assert_eq!(ask(0, &[("fast", 30), ("slow", 14), ("stranger", 0)]), Retention::Start(14));
    assert_eq!(ask(0, &[("fast", 99), ("slow", 99)]), Retention::Start(30));
    assert_eq!(ask(0, &[("fast", 30), ("slow", -1)]), Retention::Start(0));
    assert_eq!(ask(TODAY - 1, &[("fast", 30), ("slow", 30)]), Retention::Start(0));
    assert_eq!(
        ask(0, &[("fast", 30)]),
        Retention::Reject("group \"slow\" has committed no offset".into())
    );
}

#[test]
fn event_time_goes_by_the_streams_time_which_no_single_record_moves() {
    let plugin = load("event-time", json!({ "max_age": "5d" }));
    let far = 100 * TODAY;
    for (spans, expected) in [
        (&[(1, 2), (2, 3), (3, 4)][..], 0),
        (&[(1, 2), (2, 6), (9, 10)], 10),
        (&[(1, 1), (9, 9), (9, 9)], 10),
        // Neither a time in the future nor today's purges a backfill.
        (&[(1, 2), (2, far), (3, 4)], 0),
        (&[(1, 2), (far, far), (far, far)], 0),
        (&[(1, 2), (2, TODAY), (3, 4)], 0),
        (&[(1, 2), (2, 3), (TODAY, TODAY)], 0),
        // A time in the future pins nothing, and a segment with it stays while it may be young.
        (&[(1, far), (2, 3), (9, 10)], 20),
        (&[(far, far), (2, 3), (9, 10)], 20),
        (&[(1, 2), (3, far), (9, 10)], 10),
        (&[(9, far), (2, 3), (9, 10)], 0),
        (&[], 0),
    ] {
        assert_eq!(start(&plugin, TODAY, spans, &[]), Retention::Start(expected), "{spans:?}");
    }
}

fn ranked(rank: i64, keep: u32) -> Verdict<'static> {
    Verdict::Rank { group: None, rank, keep }
}

#[test]
fn highest_version_ranks_by_a_whole_number_in_a_field_or_a_header() {
    let cases = [
        (valued(r#"{"v": 1517966773840}"#), ranked(1_517_966_773_840, 1)),
        (valued(r#"{"v": "-7"}"#), ranked(-7, 1)),
        (valued(r#"{"v": 1.5}"#), Verdict::Reject("field /v is not a whole number")),
        (valued("{}"), Verdict::Reject("field /v is missing")),
        (Record::default(), ranked(0, 1)),
    ];
    assert_verdicts(&load("highest-version", json!({ "pointer": "/v" })), Call::Compact, &cases);

    let values: [&[u8]; 3] = [b"12345678", &258i64.to_be_bytes(), b"v1.2.345"];
    let headers = values.map(|value| [Header { key: b"v", value: Some(value) }]);
    let with = |index: usize| Record { headers: &headers[index], ..valued("") };
    let cases = [
        (with(0), ranked(12_345_678, 1)),
        (with(1), ranked(258, 1)),
        (with(2), Verdict::Reject("header v is not a whole number")),
        (valued(""), Verdict::Reject("header v is missing")),
    ];
    assert_verdicts(&load("highest-version", json!({ "header": "v" })), Call::Compact, &cases);
}

#[test]
fn keep_last_ranks_by_offset() {
    let case = (Record { offset: 41, ..Record::default() }, ranked(41, 3));
    assert_verdicts(&load("keep-last", json!({ "count": 3 })), Call::Compact, &[case]);
}

#[test]
fn erase_drops_the_listed_values_and_nothing_else() {
    let cases = [
        (valued(r#"{"c": "caf\u00e9"}"#), Verdict::Drop),
        (valued(r#"{"c": 17}"#), Verdict::Drop),
        (valued(r#"{"c": "17"}"#), Verdict::Drop),
        (valued(r#"{"c": 170, "d": 17}"#), Verdict::Keep),
        (valued(r#"{"c": null}"#), Verdict::Keep),
        (valued("{}"), Verdict::Keep),
        (Record::default(), Verdict::Keep),
        (
            valued(r#"{"c": "17"#),
            Verdict::Reject("the value is not JSON: a string with no end at byte 6"),
        ),
    ];
    let plugin = load("erase", json!({ "pointer": "/c", "values": ["café", 17, "null"] }));
    assert_verdicts(&plugin, Call::Compact, &cases);
}

#[test]
fn a_config_that_could_delete_everything_by_mistake_is_refused() {
    for (name, config, cause) in [
        ("consumed", json!({ "groups": [] }), "at least one group"),
        ("consumed", json!({ "groups": ["g"], "min_age": 3600 }), "with its unit"),
        ("event-time", json!({ "max_age": "30M" }), "with its unit"),
        ("highest-version", json!({}), "one of the config keys"),
        ("keep-last", json!({ "count": 0 }), "`count`"),
        ("erase", json!({ "pointer": "/c", "values": [true] }), "a string or a number"),
    ] {
        let refusal = try_load(name, config).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{name}: {refusal}");
    }
}
