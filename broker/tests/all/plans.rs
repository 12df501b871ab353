//! `weirlog plan`. The files of real events are tried in the checks with outside clients.

use serde_json::{Value, json};

use crate::harness::{Broker, column};

const NOW: &str = "[topics.t]\npartitions = 3\n\
    dead_letter = { plugin = 'builtin:json-required', config.pointers = ['/kind'] }\n\
    dedup = { plugin = 'builtin:guid', config.pointer = '/id' }\n";

/// Each tenth lacks `/kind`, each fourth `/size`, and the last ten repeat earlier ids.
fn lines() -> String {
    let line = |n: u32| {
        let (kind, size) =
            ((!n.is_multiple_of(10)).then_some(n % 7), (!n.is_multiple_of(4)).then_some(n));
        format!("{}\n", json!({ "id": n % 200, "kind": kind, "size": size, "user": n % 20 }))
    };
    (0..210).map(line).collect()
}

fn plan(broker: &Broker, file: &str, flags: &str) -> Value {
    broker.folder.write("next.toml", file);
    broker.run(&format!("plan next.toml {flags} --json")).json()["topics"][0].clone()
}

fn fates(counts: &Value) -> [u64; 3] {
    ["stored", "duplicates", "dead_lettered"].map(|fate| counts[fate].as_u64().unwrap())
}

#[test]
fn a_plan_for_a_file_counts_what_sending_it_then_does_and_changes_nothing() {
    let broker = Broker::start();
    broker.folder.write("in.jsonl", lines());
    let planned = plan(&broker, NOW, "--input in.jsonl");
    assert!(broker.topics().is_empty());
    assert_eq!((fates(&planned["proposed"]), &planned["active"]), ([180, 9, 21], &Value::Null));

    broker.apply(NOW).ok();
    broker.run("produce t in.jsonl").ok();
    let described = broker.describe("t");
    assert_eq!(fates(&described["tally"]), fates(&planned["proposed"]));
    let load = column(&column(&column(&described["partitions"], "status"), "tally"), "stored");
    assert_eq!(load, planned["proposed"]["stored_by_partition"]);
    // The window has them now.
    assert_eq!(fates(&plan(&broker, NOW, "--input in.jsonl")["proposed"]), [0, 189, 21]);
    assert_eq!(broker.describe("t")["tally"], described["tally"]);
}

#[test]
fn a_plan_for_a_topic_compares_its_recent_records_and_dead_letters() {
    let broker = Broker::start();
    broker.apply(NOW).ok();
    broker.pipe("produce t --key-pointer /user", lines()).ok();
    let same = plan(&broker, NOW, "");
    assert_eq!(
        [&same["keys_moved"], &same["ids_changed"]],
        [&json!({ "count": 0, "of": 18 }), &json!({ "count": 0, "of": 180 })]
    );
    assert_eq!((&same["records"], &same["newly_refused"]), (&json!(180 + 21), &json!([])));
    assert_eq!(plan(&broker, NOW, "--last 15")["records"], 15 + 15);

    let next = NOW.replace("/kind", "/size").replace("= 3", "= 4").replace("'/id'", "'/size'");
    let planned = plan(&broker, &next, "");
    let [refused] = &planned["newly_refused"].as_array().unwrap()[..] else { panic!("{planned}") };
    assert_eq!(
        (&refused["reason"], &refused["count"]),
        (&json!("field /size is null"), &json!(40))
    );
    assert!(refused["samples"][0].as_str().unwrap().contains(r#""size":null"#));
    assert_eq!(planned["dead_letters_accepted"], json!({ "count": 10, "of": 21 }));
    assert_eq!(planned["ids_changed"], json!({ "count": 0, "of": 140 }));
    let users = (0..20u32).filter(|user| !user.is_multiple_of(10) && !user.is_multiple_of(4));
    let moves = |user: &u32| {
        [3, 4].map(|count| weirlog_abi::partition_for(user.to_string().as_bytes(), count))
    };
    let moved = users.filter(|user| moves(user)[0] != moves(user)[1]).count();
    assert_eq!(planned["keys_moved"], json!({ "count": moved, "of": 14 }));
    assert!(planned["proposed"]["cpu_ns_per_record"].as_u64() > Some(0));
    let hashed = NOW.replace("guid', config.pointer = '/id'", "content-hash'");
    assert_eq!(plan(&broker, &hashed, "")["ids_changed"], json!({ "count": 180, "of": 180 }));

    broker.folder.write("letters.txt", broker.run("dlq show t").stdout);
    assert_eq!(
        plan(&broker, &next, "--input letters.txt")["dead_letters_accepted"],
        planned["dead_letters_accepted"]
    );
    let printed = broker.run("plan next.toml").ok();
    for part in
        ["180 recent records and 21 dead letters", "Keys that move", "Newly dead-lettered: 40", "█"]
    {
        assert!(printed.contains(part), "{part:?} is not in:\n{printed}");
    }
    assert_eq!(broker.describe("t")["pipeline"]["version"], 1);
}
