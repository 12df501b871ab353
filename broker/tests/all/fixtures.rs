//! What earlier releases wrote and built, which this one must open and run. No fixture is ever changed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::harness::{Broker, Folder, Process, column};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn sorted(mut values: Vec<String>) -> String {
    values.sort();
    values.join(" ")
}

#[test]
fn a_data_folder_of_format_1_opens_with_its_records_ids_groups_and_users() {
    let folder = Folder::new();
    let mut unpack = Command::new("tar");
    unpack.arg("-xzf").arg(fixture("format-1.tar.gz")).current_dir(folder.path(""));
    assert!(unpack.status().unwrap().success());
    folder.run("log verify data").ok();
    let broker = Broker::start_in(folder, "--set offsets.retention.minutes=2147483647");

    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    assert_eq!(broker.values("plain"), codecs.map(|codec| format!("\"{codec:.<2000}\"")));
    broker.pipe("produce plain", "new").ok();
    assert_eq!(broker.run("consume plain --from-beginning --group readers").ok(), "new\n");

    // The id of the record that was compacted away is in ids.redb alone.
    broker.pipe("produce table --key-pointer /key", r#"{"id":0,"key":"a"}"#).ok();
    assert_eq!(broker.values("table"), [r#"{"id":1,"key":"a"}"#, r#"{"id":2,"key":"b"}"#]);

    let orders = |ids: &[u8]| Vec::from_iter(ids.iter().map(|id| format!(r#"{{"id":{id}}}"#)));
    assert_eq!(sorted(broker.values("orders")), sorted(orders(&[1, 2, 3, 5, 6])));
    broker.pipe("produce orders", orders(&[1, 2, 3, 4, 5, 6]).join("\n")).ok();
    assert_eq!(sorted(broker.values("orders")), sorted(orders(&[1, 2, 3, 4, 5, 6])));
    assert_eq!(sorted(broker.values("orders.dlq")), r#""bad" "worse""#);

    let broker = Broker::start_in(broker.stop(), "--superuser admin");
    let consume = |topic| {
        let mut command =
            broker.weirlog(&format!("consume {topic} --from-beginning --user reader"));
        Process::spawn(command.env("WEIRLOG_PASSWORD", "the password of reader")).finish()
    };
    assert!(consume("plain").ok().ends_with("new\n"));
    consume("orders").expect(1, &["orders"]);
}

#[test]
fn a_module_built_on_abi_1_gives_its_verdicts() {
    let folder = Folder::new();
    folder.write("by_customer.wasm", fs::read(fixture("abi-1.wasm")).unwrap());
    folder.write("orders.jsonl", "{\"customer\":\"acme\"}\n{\"customer\":\"zenith\"}\n{}");
    let flags = "--input orders.jsonl --partitions 9 --config large=['acme','zenith'] --json";
    let verdicts = &folder.run(&format!("plugin test by_customer.wasm {flags}")).json()["verdicts"];
    assert_eq!(column(verdicts, "partition"), json!([8, 7, null]));
    assert_eq!(verdicts[2]["reason"], "field /customer is missing");
}
