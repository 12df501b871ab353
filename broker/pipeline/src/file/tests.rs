use std::fs;

use tempfile::TempDir;

use super::*;
use crate::{Cap, DedupSpec, LimitsSpec, OnError, PipelineSpec, RollbackSpec, Scope, StageSpec};

struct Small;

impl Catalog for Small {
    fn check_topic_name(&self, name: &str) -> Result<(), String> {
        if name.contains(' ') { Err("it has a space".into()) } else { Ok(()) }
    }

    fn has_setting(&self, name: &str) -> bool {
        ["retention.ms", "segment.bytes", "min.insync.replicas", "weirlog.fsync"].contains(&name)
    }

    fn check_setting(&self, name: &str, _: &str) -> Result<(), String> {
        if self.has_setting(name) { Ok(()) } else { Err(format!("unknown setting {name}")) }
    }

    fn builtins(&self) -> Vec<Builtin> {
        vec![
            Builtin { name: "guid", kind: Kind::Dedup, module: b"guid" },
            Builtin { name: "json-required", kind: Kind::DeadLetter, module: b"required" },
            Builtin { name: "consumed", kind: Kind::Retention, module: b"consumed" },
        ]
    }

    fn hash(&self, module: &[u8]) -> ModuleHash {
        ModuleHash(std::array::from_fn(|at| module.get(at).copied().unwrap_or(0)))
    }
}

fn read_beside(text: &[u8], others: &[(&str, &str)]) -> (TempDir, Reading) {
    let folder = TempDir::new().unwrap();
    for (name, content) in others {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let path = folder.path().join("pipeline.toml");
    fs::write(&path, text).unwrap();
    (folder, read(&path, &Small))
}

fn topics(text: impl AsRef<[u8]>) -> Vec<TopicSpec> {
    read_beside(text.as_ref(), &[]).1.result.unwrap().topics
}

fn problems(text: &str) -> Vec<Problem> {
    match read_beside(text.as_bytes(), &[]).1.result {
        Err(FileError::Invalid(problems)) => problems,
        other => panic!("{text:?} gave {other:?}"),
    }
}

/// Each case is a file, and the line, key and part of the message of its one problem.
fn assert_refused(cases: &[(&str, usize, &str, &str)]) {
    for (text, line, key, message) in cases {
        let [problem] = &problems(text)[..] else { panic!("{text:?}: {:?}", problems(text)) };
        assert_eq!((problem.line, problem.key.as_str()), (*line, *key), "{problem}");
        assert!(problem.message.contains(message), "{problem}");
    }
}

#[test]
fn every_key_reaches_the_spec() {
    let text = r#"
        [topics.orders]
        partitions = 12
        replication_factor = 3
        fsync = "interval"
        config = { "min.insync.replicas" = 2, "retention.ms" = "30d", "segment.bytes" = "2MiB" }
        [topics.orders.dead_letter]
        plugin = "builtin:json-required"
        config = { z = [1, 2.5, true], a = { y = 0x10, x = 2026-01-02 } }
        topics = ["bad", "worse"]
        [topics.orders.dedup]
        plugin = "builtin:guid"
        window = "90 min"
        scope = "partition"
        [topics.orders.partitioner]
        plugin = "mine.wasm"
        on_error = "retry"
        limits = { memory = "8MiB", fuel_per_call = 1_000, fuel_per_record = 2, fuel_per_byte = 3 }
        [topics.orders.rollback]
        fault_rate = "0.25%"
        within = "90s"
        min_records = 7
    "#;
    let file = read_beside(text.as_bytes(), &[("mine.wasm", "mine")]).1.result.unwrap();
    let stage = |plugin: &str, module: &str, config: &str| StageSpec {
        plugin: plugin.into(),
        module: Small.hash(module.as_bytes()),
        config: config.into(),
        on_error: OnError::DeadLetter,
        limits: LimitsSpec::default(),
    };
    let settings = [
        ("min.insync.replicas", "2"),
        ("retention.ms", "2592000000"),
        ("segment.bytes", "2097152"),
        ("weirlog.fsync", "interval"),
    ];
    let limits = LimitsSpec {
        memory_bytes: Some(8 << 20),
        fuel_per_call: Some(1000),
        fuel_per_record: Some(2),
        fuel_per_byte: Some(3),
    };
    let config = r#"{"a":{"x":"2026-01-02","y":16},"z":[1,2.5,true]}"#;
    let pipeline = PipelineSpec {
        dead_letter: Some(stage("builtin:json-required", "required", config)),
        dedup: Some(DedupSpec {
            stage: stage("builtin:guid", "guid", "{}"),
            window_ms: 5_400_000,
            scope: Scope::Partition,
        }),
        partitioner: Some(StageSpec {
            on_error: OnError::Retry,
            limits,
            ..stage("mine.wasm", "mine", "{}")
        }),
        dead_letter_topics: vec!["bad".into(), "worse".into()],
        rollback: Some(RollbackSpec {
            faults_per_million: 2500,
            within_ms: 90_000,
            min_records: 7,
        }),
        ..PipelineSpec::default()
    };
    let expected = TopicSpec {
        name: "orders".into(),
        partitions: Some(12),
        replication_factor: Some(3),
        settings: settings.map(|(name, value)| (name.into(), value.into())).into(),
        pipeline: Some(pipeline),
    };
    let written = read_beside(write(&expected).as_bytes(), &[("mine.wasm", "mine")]);
    assert_eq!(written.1.result.unwrap().topics, file.topics);
    assert_eq!(file.topics, [expected]);
    assert_eq!(
        file.modules.into_values().collect::<Vec<_>>(),
        [&b"guid"[..], b"mine", b"required"]
    );
}

#[test]
fn any_stage_brings_a_dead_letter_topic_and_dedup_lasts_a_day() {
    let [plain, staged] = &topics("[topics.z]\n[topics.a.dedup]\nplugin = 'builtin:guid'")[..]
    else {
        panic!()
    };
    assert_eq!(*plain, TopicSpec { name: "z".into(), ..TopicSpec::default() });
    let pipeline = staged.pipeline.as_ref().unwrap();
    assert_eq!(pipeline.dead_letter_topics, ["a.dlq"]);
    let dedup = pipeline.dedup.as_ref().unwrap();
    assert_eq!((dedup.window_ms, dedup.scope), (86_400_000, Scope::Topic));
}

#[test]
fn a_file_means_the_same_however_it_is_saved_or_spelt() {
    let text = "[topics.a]\nconfig = { 'retention.ms' = 3600000 }\n\
                [topics.a.dedup]\nplugin = 'builtin:guid'\nwindow = '48h'\nconfig.note = '''é\nb'''\n";
    let utf16 = |bom: &str, unit: fn(u16) -> [u8; 2]| {
        format!("{bom}{text}").encode_utf16().flat_map(unit).collect()
    };
    let variants: [Vec<u8>; 11] = [
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
        text.replace("48h", "48 Hours").into(),
        text.replace("48h", "2d").into(),
        text.replace("'retention.ms' = 3600000", "retention.ms = '1h'").into(),
        text.replace("topics.a", "\"topics\".'a'").into(),
        text.replace("[topics.a.dedup]\nplugin", "dedup.plugin")
            .replace("window", "dedup.window")
            .replace("config.n", "dedup.config.n")
            .into(),
    ];
    for variant in variants {
        assert_eq!(topics(&variant), topics(text), "{}", variant.escape_ascii());
    }
}

#[test]
fn another_encoding_is_named_with_its_line() {
    let error = read_beside(b"[topics.a]\n# caf\xe9\n", &[]).1.result.unwrap_err();
    assert!(error.to_string().ends_with("line 2 is not UTF-8; save it as UTF-8 text"), "{error}");
}

#[test]
fn a_misspelt_name_gets_the_nearest_valid_one() {
    assert_refused(&[
        ("[topic.a]", 1, "topic", r#"did you mean "topics"?"#),
        ("[topics.a]\npartitons = 3", 2, "topics.a.partitons", r#"did you mean "partitions"?"#),
        ("[topics.a.dedupe]\nplugin = 'x'", 1, "topics.a.dedupe", r#"did you mean "dedup"?"#),
        ("[topics.a.dead-letter]", 1, "topics.a.dead-letter", r#"did you mean "dead_letter"?"#),
        ("[topics.a]\nfsync = 'allways'", 2, "topics.a.fsync", r#"did you mean "always"?"#),
        ("[topics.a]\nfsync = 'no'", 2, "topics.a.fsync", r#"expected "always" or "interval""#),
        ("topics.a.dedup.plugin = 'builtin:uuid'", 1, "topics.a.dedup.plugin", r#"mean "guid"?"#),
        ("topics.a.dedup.plugin = 'guid'", 1, "topics.a.dedup.plugin", r#"mean "builtin:guid"?"#),
        (
            "[topics.a.dedup]\nplugin = 'builtin:guid'\nlimits = { memroy = 1 }",
            3,
            "topics.a.dedup.limits.memroy",
            r#"did you mean "memory"?"#,
        ),
    ]);
}

#[test]
fn what_is_missing_or_misplaced_is_refused_by_name() {
    assert_refused(&[
        ("# nothing\n", 1, "", "names no topic"),
        ("\n[topics.a.dedup]\nwindow = '1h'", 2, "topics.a.dedup", "`plugin` is missing"),
        (
            "[topics.a]\ndedup = 'builtin:guid'",
            2,
            "topics.a.dedup",
            "expected a table, but found a string",
        ),
        (
            "topics.a.partitioner.plugin = 'builtin:guid'",
            1,
            "topics.a.partitioner.plugin",
            "is a dedup plugin",
        ),
        (
            "[topics.shop.eu.orders]\npartitions = 2",
            1,
            "topics.shop.eu",
            r#"[topics."shop.eu.orders"]"#,
        ),
        ("[topics.a.v2.dedup]\nplugin = 'x'", 1, "topics.a.v2", r#"[topics."a.v2"]"#),
        ("[topics.a]\nretention.ms = 1", 2, "topics.a.retention", "move it into"),
        ("[topics.a]\n'retention.ms' = 1", 2, r#"topics.a."retention.ms""#, "move it into"),
        ("[topics.'a b']", 1, r#"topics."a b""#, "it has a space"),
    ]);
}

#[test]
fn a_value_that_cannot_be_meant_is_refused() {
    let dedup = |line: &str| format!("[topics.a.dedup]\nplugin = 'builtin:guid'\n{line}");
    let dead_letter = |list: &str| {
        format!("[topics.a.dead_letter]\nplugin = 'builtin:json-required'\ntopics = {list}")
    };
    assert_refused(&[
        ("[topics.a]\npartitions = 0", 2, "topics.a.partitions", "it takes 1 to"),
        (
            "[topics.a]\npartitions = 99999999999999999999",
            2,
            "topics.a.partitions",
            "it takes 1 to",
        ),
        (
            "[topics.a.config]\n'segment.bytes' = 'big'",
            2,
            r#"topics.a.config."segment.bytes""#,
            "not a size",
        ),
        (
            "[topics.a.config]\n'retention.ms' = 1\nretention.ms = 2",
            2,
            r#"topics.a.config."retention.ms""#,
            "twice",
        ),
        (&dedup("window = 24"), 3, "topics.a.dedup.window", "not a time"),
        (&dedup("window = '30M'"), 3, "topics.a.dedup.window", "not a time"),
        (&dedup("window = '0s'"), 3, "topics.a.dedup.window", "zero"),
        (&dedup("window = 24h"), 3, "", "goes in quotes"),
        (&dedup("window = “24h”"), 3, "", "curly quotes"),
        (&dedup("config.x = nan"), 3, "topics.a.dedup.config.x", "no such number"),
        (&dead_letter("[]"), 3, "topics.a.dead_letter.topics", "need a topic"),
        (&dead_letter("['a']"), 3, "topics.a.dead_letter.topics", "its own"),
        (&dead_letter("['b',\n'b']"), 4, "topics.a.dead_letter.topics", "twice"),
    ]);
}

#[test]
fn one_reading_finds_every_problem_and_shows_its_line() {
    let found =
        problems("[topics.b]\nfsync = 1\n[topics.a]\n  partitons = 3 # \tthree\n[topics.b.dedup]");
    assert_eq!(found.iter().map(|problem| problem.line).collect::<Vec<_>>(), [2, 4, 5]);
    let shown = "pipeline.toml:4: topics.a.partitons: unknown key; did you mean \"partitions\"?\n    4 | partitons = 3 #  three";
    assert!(found[1].to_string().ends_with(shown), "{}", found[1]);
}

#[test]
fn a_file_key_passes_on_the_text_of_that_file() {
    let text = "[topics.a.dedup]\nplugin = 'builtin:guid'\nconfig.schema_file = 's.json'\n";
    let schema = [("s.json", "\u{feff}{}\r\n")];
    let file = read_beside(text.as_bytes(), &schema).1.result.unwrap();
    let (_, stage) = file.topics[0].pipeline.as_ref().unwrap().stages().next().unwrap();
    assert_eq!(stage.config, r#"{"schema":"{}\n"}"#);

    let both = read_beside(format!("{text}config.schema = 1").as_bytes(), &schema).1.result;
    assert!(both.unwrap_err().to_string().contains("both in place and as a file"));
}

#[test]
fn files_that_are_missing_are_still_reported_for_watching() {
    let (folder, reading) =
        read_beside(b"[topics.a.dedup]\nplugin = 'x.wasm'\nconfig.y_file = 'y'", &[]);
    assert!(reading.result.is_err());
    assert_eq!(
        reading.files,
        ["pipeline.toml", "y", "x.wasm"].map(|name| folder.path().join(name))
    );
}

#[test]
fn a_plugin_that_fails_to_load_is_traced_to_its_line() {
    let text =
        b"[topics.a.dedup]\nplugin = 'builtin:guid'\n[topics.'a.b'.dedup]\nplugin = 'builtin:guid'";
    let file = read_beside(text, &[]).1.result.unwrap();
    let error = crate::LoadError {
        topic: "a.b".into(),
        stage: "dedup",
        plugin: "p".into(),
        cause: "no".into(),
    };
    let problem = file.blame(&error.to_string()).unwrap();
    assert_eq!((problem.line, problem.message.as_str()), (4, r#"plugin "p": no"#));
    assert_eq!(file.blame("the disk is full"), None);
}

#[test]
fn only_times_and_sizes_take_units() {
    for (name, value, plain) in [
        ("retention.ms", "-1", "-1"),
        ("retention.ms", "1h 30m", "5400000"),
        ("retention.ms", "250 milliseconds", "250"),
        ("segment.bytes", "1.5 GiB", "1610612736"),
        ("segment.bytes", "1MB", "1000000"),
        ("cleanup.policy", "1h", "1h"),
    ] {
        assert_eq!(setting_value(name, value).as_deref(), Ok(plain));
    }
    for (name, value) in
        [("a.ms", "1MiB"), ("a.ms", "10us"), ("a.bytes", "1h"), ("a.bytes", "99EiB")]
    {
        assert!(setting_value(name, value).is_err(), "{value}");
    }
}

#[test]
fn awkward_names_and_values_are_written_so_that_they_read_back() {
    let text = r#"
        [topics."a.b"]
        config = { "retention.ms" = -1, "segment.bytes" = "007" }
        [topics."a.b".dedup]
        plugin = "builtin:guid"
        window = "400d 1ms"
        config = { "" = "\"'\n#", "x.y\n\u007f" = { list = [{ a = 1e300 }, []] }, z = "\u0000\\" }
    "#;
    let specs = topics(text);
    assert_eq!(topics(write(&specs[0])), specs);
}

#[test]
fn a_rollback_needs_a_stage_and_a_rate_that_can_be_passed() {
    let with = |table: &str| {
        format!("topics.t.dedup.plugin = 'builtin:guid'\ntopics.t.rollback = {table}")
    };
    let rollback = topics(with("{ fault_rate = 0.01 }")).remove(0).pipeline.unwrap().rollback;
    let rollback = rollback.unwrap();
    let condemns = |records, faults| rollback.condemns(crate::Health { records, faults });
    assert_eq!([condemns(99, 99), condemns(100, 1), condemns(100, 2)], [false, false, true]);
    assert_refused(&[
        (&with("{}"), 2, "topics.t.rollback", "`fault_rate` is missing"),
        (&with("{ fault_rate = 5 }"), 2, "topics.t.rollback.fault_rate", "below 100%"),
        (&with("{ fault_rate = '5' }"), 2, "topics.t.rollback.fault_rate", "below 100%"),
        (&with("{ fault_rate = 0, within = '0s' }"), 2, "topics.t.rollback.within", "no length"),
        ("topics.t.rollback.fault_rate = '1%'", 1, "topics.t.rollback", "no stage"),
    ]);
}

#[test]
fn a_stage_that_removes_records_needs_its_setting_and_takes_a_cap_and_no_dead_letter_topic() {
    let stage = "retention.plugin = 'builtin:consumed'";
    let with = |more: &str| format!("[topics.t]\nconfig.'retention.ms' = -1\n{stage}\n{more}");
    for (given, cap) in [("'2.5%'", Cap::PerMillion(25_000)), ("1000", Cap::Records(1000))] {
        let specs = topics(with(&format!("retention.max_delete = {given}")));
        let pipeline = specs[0].pipeline.clone().unwrap();
        assert_eq!(
            (pipeline.retention.unwrap().max_delete, pipeline.dead_letter_topics),
            (Some(cap), vec![])
        );
        assert_eq!(topics(write(&specs[0])), specs);
    }
    assert_refused(&[
        (&format!("[topics.t]\n{stage}"), 2, "topics.t.retention", "must state \"retention.ms\""),
        (
            &with("retention.max_delete = 0.5"),
            4,
            "topics.t.retention.max_delete",
            "a number of records",
        ),
        (&with("retention.max_delete = '100%'"), 4, "topics.t.retention.max_delete", "below 100%"),
        (
            &with("retention.on_error = 'pass'"),
            4,
            "topics.t.retention.on_error",
            "always keeps the data",
        ),
        (
            &with("rollback.fault_rate = '1%'"),
            4,
            "topics.t.rollback",
            "no stage on the produce path",
        ),
    ]);
}
