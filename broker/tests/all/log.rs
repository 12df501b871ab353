//! `weirlog log`, on the files that a broker wrote.

use std::fs;

use crate::harness::{Broker, Folder};

const SEGMENT: &str = "data/logs/t-0/00000000000000000000.log";

fn stopped_broker() -> Folder {
    let broker = Broker::start();
    broker.apply("topics.t.dedup.plugin = 'builtin:content-hash'").ok();
    broker.folder.write("t.jsonl", "first\nfirst\n\x1b[2Jlast\n");
    broker.run("produce t t.jsonl").ok();
    broker.stop()
}

#[test]
fn dump_shows_each_write_and_its_records_as_text() {
    let folder = stopped_broker();
    let dump = folder.run(&format!("log dump {SEGMENT}")).ok();
    assert!(dump.contains("offsets 0 to 2") && dump.contains("2 stored, 1 duplicate"), "{dump}");
    assert!(dump.contains(r"value=\u001b[2Jlast"), "{dump}");
    let writes = folder.run("log dump data --json").json_lines();
    let records = writes.iter().flat_map(|write| write["records"].as_array().unwrap());
    let placed: Vec<_> =
        records.map(|r| (r["offset"].as_i64().unwrap(), r["value"].as_str().unwrap())).collect();
    assert_eq!(placed, [(0, "first"), (2, "\x1b[2Jlast")]);
}

#[test]
fn verify_catches_a_flipped_byte_and_repairs_nothing() {
    let folder = stopped_broker();
    assert_eq!(folder.run("log verify data --json").json()["ok"], true);
    let mut bytes = fs::read(folder.path(SEGMENT)).unwrap();
    *bytes.iter_mut().nth_back(2).unwrap() ^= 1;
    folder.write(SEGMENT, &bytes);

    let output = folder.run("log verify data");
    output.expect(1, &["found damage in 1 of 2 partitions"]);
    assert!(String::from_utf8_lossy(&output.stdout).contains(SEGMENT));
    folder.run("log dump data").expect(1, &["damaged"]);
    assert_eq!(fs::read(folder.path(SEGMENT)).unwrap(), bytes);
}

#[test]
fn a_path_without_a_log_does_not_pass_for_a_sound_one() {
    Folder::new().run("log verify .").expect(2, &["holds no partition"]);
}
