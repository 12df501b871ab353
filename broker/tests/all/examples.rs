//! The examples of retention and compaction do what their pages say.

use std::fs;

use rustix::process::Signal;

use crate::harness::{Folder, Process, example};

/// Runs the commands on an example's page against `weirlog dev`, and gives what each printed.
fn follow(name: &str) -> Vec<String> {
    let folder = Folder::new();
    let mut command = folder.weirlog("dev --listen 127.0.0.1:0");
    let mut dev = Process::spawn(command.arg(example(name)).env("TMPDIR", folder.path("")));
    let started = dev.wait_for("Started a throwaway cluster");
    let address = started.rsplit(' ').next().unwrap().trim_end_matches('.');
    dev.wait_for("Ctrl-C");
    let page = fs::read_to_string(example(name).join("README.md")).unwrap();
    let run = |args: &str| {
        let mut command = folder.weirlog(args);
        command.current_dir(example("..")).env("WEIRLOG_BOOTSTRAP", address);
        Process::spawn(&mut command).finish().ok()
    };
    let printed = page.lines().filter_map(|line| line.strip_prefix("weirlog ")).map(run).collect();
    dev.stop(Signal::INT).ok();
    printed
}

#[test]
fn the_table_keeps_each_accounts_highest_version() {
    let printed = follow("balances");
    assert!(printed[0].contains("Compaction would remove 4 of 7"), "{}", printed[0]);
    let offset = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["offset"].clone();
    assert_eq!(printed[2].lines().map(offset).collect::<Vec<_>>(), [2, 5, 6]);
}

#[test]
fn the_queue_keeps_what_the_slower_group_has_not_read() {
    let printed = follow("work-queue");
    assert!(printed[3].lines().eq(printed[0].lines().skip(2)), "{printed:?}");
    assert_eq!(printed[3].lines().count(), 3);
}

#[test]
fn erasing_removes_one_customer_and_keeps_the_others() {
    let printed = follow("erase");
    assert_eq!(printed[0].matches("c-17").count(), 3, "{}", printed[0]);
    assert!(!printed[1].contains("note"), "{}", printed[1]);
    assert_eq!((printed[2].lines().count(), printed[2].contains("c-17")), (5, false));
}
