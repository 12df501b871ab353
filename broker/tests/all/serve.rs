//! `weirlog serve`: its options, its probes and its stopping.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;

use crate::harness::{Broker, Folder};

fn status_line(address: &str, path: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer.lines().next().unwrap().to_owned()
}

#[test]
fn a_broker_that_says_it_is_ready_passes_both_probes() {
    let broker = Broker::start();
    assert_eq!(status_line(&broker.http, "/healthz"), "HTTP/1.1 200 OK");
    assert_eq!(status_line(&broker.http, "/readyz"), "HTTP/1.1 200 OK");
    assert_eq!(status_line(&broker.http, "/other"), "HTTP/1.1 404 Not Found");
}

#[test]
fn a_flag_overrides_a_variable_which_overrides_the_file() {
    let node = "data_dir = 'filed'\nlisten = '127.0.0.1:0'\nhttp = 'off'\nnode_id = 7\n\
                [set]\nnum.partitions = 2\n'message.max.bytes' = '1KiB'";
    let variables =
        [("WEIRLOG_DATA_DIR", "variable"), ("WEIRLOG_SET", "num.partitions=3; log.roll.ms=1h")];
    for (variables, flags, data_dir, partitions) in [
        (&[][..], "", "etc/filed", 2),
        (&variables, "", "variable", 3),
        (&variables, "--data-dir flag --set num.partitions=4", "flag", 4),
    ] {
        let folder = Folder::new();
        folder.write("etc/node.toml", node);
        let mut command = folder.weirlog(&format!("serve --config etc/node.toml {flags}"));
        let broker = Broker::spawn(folder, command.envs(variables.iter().copied()));

        let exists = |name: &&str| broker.folder.path(name).exists();
        assert_eq!(
            ["etc/filed", "variable", "flag"].into_iter().filter(exists).collect::<Vec<_>>(),
            [data_dir]
        );
        let topic = broker.run("topic create t --json").json();
        assert_eq!(topic["partitions"].as_array().unwrap().len(), partitions);
        // What only the file says holds throughout.
        assert_eq!(
            (broker.http.as_str(), topic["partitions"][0]["leader"].as_i64()),
            ("off", Some(7))
        );
        broker.pipe("produce t", "x".repeat(2000)).expect(1, &["at most 1024"]);
    }
}

#[test]
fn a_signal_stops_it_cleanly_and_the_records_stay() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut broker = Broker::start();
        broker.pipe("produce t", "a\nb\n").ok();
        broker.process.stop(signal).ok();
        assert_eq!(Broker::start_in(broker.folder, "").values("t"), ["a", "b"]);
    }
}

#[test]
fn a_file_given_at_the_start_judges_the_first_record_and_is_one_version_across_restarts() {
    let mut folder = Folder::new();
    folder.write("p.toml", "[topics.t.dedup]\nplugin = 'builtin:content-hash'");
    for _ in 0..2 {
        let broker = Broker::start_in(folder, "--apply p.toml");
        broker.pipe("produce t", "a\na\n").ok();
        assert_eq!(broker.values("t"), ["a"]);
        assert_eq!(broker.describe("t")["pipeline"]["version"], 1);
        folder = broker.stop();
    }
    assert!(folder.path("data/cache").read_dir().unwrap().count() > 0);
}
