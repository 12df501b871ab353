//! `weirlog plugin`, and the collection of modules.

use serde_json::{Value, json};

use crate::guest::{CHATTER, guest};
use crate::harness::{Broker, Folder, column, eventually};

fn modules(broker: &Broker) -> Value {
    broker.run("plugin list --json").json()["modules"].clone()
}

#[test]
fn a_module_is_inspected_as_a_file_or_in_the_cluster_and_its_words_are_kept() {
    let broker = Broker::start();
    broker.folder.write("modules/chatty.wasm", guest(1, "(call $speak)"));
    broker.folder.write("modules/pipeline.toml", "topics.t.partitioner.plugin = 'chatty.wasm'");
    let mut inspected = broker.folder.run("plugin inspect modules/chatty.wasm --json").json();
    assert_eq!(
        (&inspected["kind"], &inspected["imports"]),
        (&json!("partitioner"), &json!(["wasi_snapshot_preview1.fd_write"]))
    );
    broker.folder.run("plugin inspect modules/pipeline.toml").expect(1, &["WebAssembly"]);

    broker.run("apply modules/pipeline.toml").ok();
    inspected["uses"] = modules(&broker)[0]["uses"].clone();
    assert_eq!(column(&inspected["uses"], "topic"), json!(["t"]));
    for name in ["chatty.wasm", &inspected["module"].as_str().unwrap()[..8]] {
        assert_eq!(broker.run(&format!("plugin inspect {name} --json")).json(), inspected);
    }
    broker.run("plugin inspect missing.wasm").expect(1, &["neither a file nor a module"]);

    broker.pipe("plan modules/pipeline.toml --input -", "!tried").ok();
    broker.pipe("produce t", "!one\nquiet\n!two").ok();
    let lines = Value::from(broker.run("plugin logs --json").json_lines());
    assert_eq!(column(&lines, "text"), json!([CHATTER, CHATTER]));
    assert_eq!((&lines[0]["stage"], &lines[0]["fault"]), (&json!("partitioner"), &json!(false)));
}

#[test]
fn a_module_goes_when_no_kept_version_uses_it() {
    let broker = Broker::start_in(Folder::new(), "--set weirlog.module.grace.ms=1000");
    let apply = |plugin: &str, number: u32| {
        let file =
            format!("topics.t.partitioner = {{ plugin = '{plugin}', config.number = {number} }}");
        // The grace may run out between the upload and the change, which is then refused.
        eventually("the change", || (broker.apply(&file).status == Some(0)).then_some(()));
    };
    for (name, mischief) in [("old", "nop"), ("new", ""), ("tried", "nop nop")] {
        broker.folder.write(&format!("{name}.wasm"), guest(1, mischief));
    }
    apply("old.wasm", 1);
    (2..=20).for_each(|number| apply("new.wasm", number));
    broker.folder.write("tried.toml", "topics.t.partitioner.plugin = 'tried.wasm'");
    eventually("the dry run", || {
        (broker.run("apply tried.toml --dry-run").status == Some(0)).then_some(())
    });
    let users = |count: usize| {
        let left = eventually("a module to go", || {
            Some(modules(&broker)).filter(|all| all.get(count).is_none())
        });
        left.as_array()
            .unwrap()
            .iter()
            .map(|module| module["uses"][0]["plugin"].clone())
            .collect::<Value>()
    };
    assert_eq!(users(2), json!(["new.wasm", "old.wasm"]));

    apply("new.wasm", 21);
    assert_eq!(users(1), json!(["new.wasm"]));
    broker.run("pipeline rollback t --to 1").expect(2, &["from 2 to 21 are kept"]);
    broker.run("topic delete t").ok();
    assert_eq!(users(0), json!([]));
}
