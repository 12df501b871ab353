//! A pipeline's versions: history, rollback, export, diffs and dangers.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::guest::guest;
use crate::harness::{Broker, Process, column, eventually};
use crate::pipelines::NEEDS_ID;

fn history(broker: &Broker) -> Value {
    broker.run("pipeline history t --json").json()
}

fn needs(field: &str) -> String {
    NEEDS_ID.replace("/id", field)
}

#[test]
fn each_change_is_a_version_and_going_back_makes_another() {
    let broker = Broker::start();
    broker.folder.write("first.toml", NEEDS_ID);
    Process::spawn(broker.weirlog("apply first.toml").env("USER", "ada\x1b[2J")).finish().ok();
    broker.run("pipeline rollback t").expect(2, &["only version 1"]);
    broker.apply(&needs("/name")).ok();
    broker.apply("[topics.t]").ok();
    broker.pipe("produce t", "anything").ok();

    broker.run("pipeline rollback t --to 9").expect(2, &["from 1 to 3 are kept"]);
    assert_eq!(broker.run("pipeline rollback t --to 1").ok(), "t: pipeline version 4\n");
    broker.pipe("produce t", "{\"name\":1}\n{\"id\":1}").ok();
    assert_eq!(broker.values("t"), ["anything", r#"{"id":1}"#]);

    let broker = Broker::start_in(broker.stop(), "");
    let versions = history(&broker);
    assert_eq!(column(&versions, "active"), json!([false, false, false, true]));
    assert_eq!(versions[0]["by"], "ada\x1b[2J from 127.0.0.1");
    assert_eq!(versions[2]["stages"], json!([]));
    assert_eq!(versions[3]["cause"], json!({ "kind": "rollback", "to": 1 }));
    assert_eq!(versions[3]["stages"], versions[0]["stages"]);
    assert_eq!(broker.run("pipeline show t --version 2 --json").json(), versions[1]);
    let shown =
        broker.run("pipeline show t --version 1").ok() + &broker.run("pipeline history t").ok();
    assert!(shown.contains("config.pointers = [\"/id\"]") && !shown.contains('\x1b'), "{shown}");
}

#[test]
fn applies_at_once_follow_one_another_whole() {
    let broker = Broker::start();
    let both = |field: String| needs(&field) + &needs(&field).replace("topics.t", "topics.u");
    let start = |number| {
        broker.folder.write(&format!("{number}.toml"), both(format!("/{number}")));
        Process::spawn(&mut broker.weirlog(&format!("apply {number}.toml --json")))
    };
    let applies: Vec<_> = (0..6).map(start).collect();
    let reports: Vec<_> = applies.into_iter().map(|mut apply| apply.finish().json()).collect();

    let versions = history(&broker);
    assert_eq!(column(&versions, "version"), json!([1, 2, 3, 4, 5, 6]));
    assert_eq!(
        column(&broker.run("pipeline history u --json").json(), "stages"),
        column(&versions, "stages")
    );
    for (number, report) in reports.iter().enumerate() {
        let made =
            &versions[report["topics"][0]["pipeline_version"].as_u64().unwrap() as usize - 1];
        assert_eq!(made["stages"][0]["config"]["pointers"][0], format!("/{number}"));
    }
}

#[test]
fn a_dry_run_prints_the_change_as_a_diff() {
    let broker = Broker::start();
    broker.apply(&format!("[topics.t]\nconfig.retention.ms = '1d'\n{NEEDS_ID}")).ok();
    broker.folder.write(
        "next.toml",
        format!("[topics.t]\npartitions = 2\nconfig.retention.ms = '2d'\n{}", needs("/name")),
    );
    let printed = broker.run("apply next.toml --dry-run").ok();
    let changed: Vec<_> = printed.lines().filter(|line| line.starts_with(['+', '-'])).collect();
    let expected = [
        "--- t (now)",
        "+++ t (new)",
        "-partitions = 1",
        "+partitions = 2",
        r#"-config."retention.ms" = "24h""#,
        r#"+config."retention.ms" = "2d""#,
        r#"-config.pointers = ["/id"]"#,
        r#"+config.pointers = ["/name"]"#,
    ];
    assert_eq!(changed, expected, "{printed}");
    assert_eq!(column(&history(&broker), "version"), json!([1]));
}

#[test]
fn a_change_that_endangers_data_or_order_says_why_and_needs_force() {
    let broker = Broker::start();
    let compacted =
        "config.cleanup.policy = 'compact'\npartitioner.plugin = 'builtin:murmur2'\npartitions = 2";
    let dedup = "dedup = { plugin = 'builtin:content-hash', window = '2h' }";
    let cases = [
        (
            compacted,
            compacted.replace("= 2", "= 3"),
            "the partition count changes, and the topic is compacted",
        ),
        (compacted, compacted.replace("murmur2", "jump-hash"), "placed by another rule"),
        (
            compacted,
            compacted.replace("compact", "delete"),
            "retention.ms shrinks from no limit to 7d",
        ),
        ("", "config.cleanup.policy = 'compact'".into(), "compaction begins"),
        ("config.retention.ms = '30d'", String::new(), "retention.ms shrinks from 30d to 7d"),
        (
            "",
            "config.retention.bytes = 1000".into(),
            "retention.bytes shrinks from no limit to 1000",
        ),
        (dedup, dedup.replace("2h", "1h"), "the dedup window shrinks from 2h to 1h"),
    ];
    for (number, (before, after, why)) in cases.iter().enumerate() {
        let topic = format!("t{number}");
        broker.apply(&format!("[topics.{topic}]\n{before}")).ok();
        let described = broker.describe(&topic);
        broker.apply(&format!("[topics.{topic}]\n{after}")).expect(2, &[why, "--force"]);
        let tried = broker.run("apply pipeline.toml --dry-run");
        tried.expect(2, &["--force"]);
        assert!(String::from_utf8_lossy(&tried.stdout).contains(why));
        assert_eq!(broker.describe(&topic), described);
        assert_eq!(broker.run("apply pipeline.toml --force --json").json()["changed"], true);
    }
    broker.folder.write("fewer.toml", "topics.t0.partitions = 1");
    broker.run("apply fewer.toml --force").expect(2, &["cannot shrink to 1"]);
    // Going back is a change like any other.
    broker.run("pipeline rollback t1").expect(2, &["placed by another rule"]);
    broker.run("pipeline rollback t6").ok();
}

#[test]
fn an_export_applies_as_no_change_and_stays_within_its_folder() {
    let broker = Broker::start();
    let (module, outside) = (guest(1, ""), guest(3, ""));
    broker.folder.write("sources/built/p.wasm", &module);
    broker.folder.write("outside.wasm", &outside);
    let file = "[topics.t]\npartitions = 3\nfsync = 'interval'\nconfig.retention.ms = '9d'\n\
                partitioner = { plugin = 'built/p.wasm', limits.memory = '32MiB', on_error = 'pass' }\n\
                dedup = { plugin = 'builtin:content-hash', window = '90m' }\nrollback.fault_rate = '2%'\n";
    broker.folder.write("sources/pipeline.toml", file);
    broker.run("apply sources/pipeline.toml").ok();
    broker.run("pipeline export t --dir saved/one").ok();
    assert_eq!(broker.run("apply saved/one/pipeline.toml").ok(), "t: unchanged\n");
    let printed = broker.run("pipeline export t").stdout;
    assert_eq!(printed, std::fs::read(broker.folder.path("saved/one/pipeline.toml")).unwrap());

    broker
        .folder
        .write("sources/pipeline.toml", format!("{file}dead_letter.plugin = '../outside.wasm'"));
    broker.run("apply sources/pipeline.toml").ok();
    broker.run("pipeline export t --dir saved/one").expect(1, &["pipeline.toml", "exists"]);
    broker.run("pipeline export t --dir saved/two").ok();
    assert!(!broker.folder.path("saved/outside.wasm").exists());
    broker.run("apply saved/two/pipeline.toml").ok();
    let [.., before, after] = &history(&broker).as_array().unwrap().clone()[..] else { panic!() };
    assert_eq!(column(&before["stages"], "module"), column(&after["stages"], "module"));
}

#[test]
fn a_version_that_faults_too_often_is_rolled_back_if_it_asks_for_that() {
    let broker = Broker::start();
    broker.folder.write("sound.wasm", guest(3, ""));
    broker.folder.write("faulty.wasm", guest(3, "unreachable"));
    let file = |plugin: &str, t: &str| {
        let topic = |name: &str, terms: &str| {
            format!("[topics.{name}]\ndead_letter.plugin = '{plugin}'\n{terms}\n")
        };
        let terms = |rate: &str, within: &str| {
            format!("rollback = {{ fault_rate = '{rate}', within = '{within}', min_records = 10 }}")
        };
        [
            topic("a-unasked", ""),
            topic("b-tolerant", &terms("30%", "1h")),
            topic("c-over", &terms("1%", "1ms")),
            topic(t, &terms("10%", "1h")),
        ]
        .concat()
    };
    broker.apply(&file("sound.wasm", "t")).ok();
    broker.apply(&file("faulty.wasm", "t")).ok();
    // The controller looks at topics in the order of their names.
    let others = ["a-unasked", "b-tolerant", "c-over"];
    for topic in others.into_iter().chain(["t"]) {
        broker.pipe(&format!("produce {topic}"), "!\nb\nc\nd\ne\n".repeat(4)).ok();
    }
    let rollback = eventually("the rollback", || history(&broker).get(2).cloned());
    assert_eq!(
        rollback["cause"],
        json!({ "kind": "automatic_rollback", "to": 1, "faults": 4, "records": 20 })
    );
    assert_eq!(
        others.map(|topic| broker.describe(topic)["pipeline"]["version"].clone()),
        [2, 2, 2]
    );

    assert_eq!(broker.run("dlq redrive t --json").json()["accepted"], 4);
    assert_eq!(broker.values("t").len(), 20);
    let logged = broker.run("plugin logs t").ok();
    assert!(logged.contains("dead_letter faulty.wasm: fault: the plugin trapped"), "{logged}");
}

#[test]
fn a_failed_apply_names_its_cause_and_leaves_one_version_running_on_every_node() {
    let mut cluster = Cluster::start_with("");
    let first = cluster.node(1);
    first.apply(&format!("topics.t.partitions = 3\n{NEEDS_ID}")).ok();
    first.folder.write("cut.wasm", &guest(3, "")[..60]);
    first
        .apply("topics.t.dead_letter.plugin = 'cut.wasm'")
        .expect(2, &["pipeline.toml:1", "cut.wasm", "unexpected end"]);
    first.apply(&needs("no-slash")).expect(2, &["topics.t.dead_letter.plugin", "no-slash"]);

    cluster.signal(3, Signal::KILL);
    let applied = eventually("a controller", || {
        Some(cluster.node(1).apply(&needs("/name"))).filter(|applied| applied.status == Some(0))
    });
    assert!(applied.ok().contains("node 3 is down"), "{}", applied.ok());
    cluster.signal(2, Signal::KILL);
    // The quorum's last leader may not have noticed yet.
    let refused = eventually("the quorum to be missed", || {
        Some(cluster.node(1).apply(&needs("/never")))
            .filter(|it| it.stderr.contains("majority of its voters"))
    });
    assert_eq!(refused.status, Some(1));

    cluster.restart(&[2, 3]);
    for node in [1, 2, 3].map(|id| cluster.node(id)) {
        assert_eq!(column(&history(node), "version"), json!([1, 2]));
    }
    eventually("every replica to be in sync", || {
        let status = cluster.node(3).run("cluster status --json").json();
        (status["under_replicated"] == json!([]) && status["offline"] == json!([])).then_some(())
    });
    cluster.node(3).run("cluster rebalance").ok();
    for partition in 0..3 {
        cluster
            .node(3)
            .pipe(&format!("produce t --partition {partition}"), "{\"id\":1}\n{\"name\":1}")
            .ok();
    }
    assert_eq!(cluster.node(3).values("t"), [r#"{"name":1}"#; 3]);
}

#[test]
fn the_schema_in_the_docs_is_the_programs_and_tells_sound_files_from_unsound() {
    let broker = Broker::start();
    let schema = broker.run("pipeline schema").ok();
    let published =
        std::fs::read_to_string(crate::harness::example("../docs/pipeline.schema.json"));
    assert!(
        schema == published.unwrap(),
        "save `weirlog pipeline schema` as docs/pipeline.schema.json"
    );

    let example = std::fs::read_to_string(crate::harness::example("orders/pipeline.toml")).unwrap();
    let sound = [
        &*example,
        "[topics.'a.b']\nfsync = 'always'\nconfig = { retention.ms = '1d', 'segment.bytes' = 2000000 }",
        "[topics.t]\nrollback = { fault_rate = 0.1, within = '1m', min_records = 5 }\n\
         dedup = { plugin = 'builtin:guid', config.header = 'h', scope = 'partition', on_error = 'retry', limits.memory = '9MiB' }",
    ];
    let unsound = [
        "topics.t.partitons = 1",
        "topics.t.partitions = 0",
        "topics.t.dedup.window = '1h'",
        "topics.t.dedup.plugin = 'builtin:murmur2'",
        "topics.t.partitioner = { plugin = 'builtin:murmur2', window = '1h' }",
        "topics.t.config.'retension.ms' = 5",
        "[topics.t]\npartitioner.plugin = 'builtin:murmur2'\nrollback.fault_rate = 2",
        "[topics.'a b']",
    ];
    for file in &sound[1..] {
        broker.folder.write("pipeline.toml", file);
        broker.run("apply pipeline.toml --dry-run").ok();
    }
    unsound.iter().for_each(|file| broker.apply(file).expect(2, &["pipeline.toml:"]));

    broker.folder.write("schema.json", schema);
    broker.apply("topics.files.dead_letter = { plugin = 'builtin:json-schema', config.schema_file = 'schema.json' }").ok();
    let as_json =
        |file: &&str| serde_json::to_string(&file.parse::<toml::Table>().unwrap()).unwrap();
    let lines: Vec<_> = sound.iter().chain(&unsound).map(as_json).collect();
    broker.pipe("produce files", lines.join("\n")).ok();
    assert_eq!(broker.values("files"), lines[..sound.len()]);
}
