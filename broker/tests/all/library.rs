//! The broker inside a test, and the completions for shells.

use std::net::TcpStream;
use std::process::Command;

use crate::harness::{Folder, Process};

#[test]
fn a_test_starts_a_broker_with_a_pipeline_and_dropping_it_stops_it() {
    let folder = Folder::new();
    folder.write("p.toml", "[topics.t.dedup]\nplugin = 'builtin:content-hash'");
    folder.write("in.jsonl", "a\na\nb\n");
    let broker = weirlog::Broker::with_pipeline(folder.path("p.toml")).unwrap();
    let address = broker.address();
    folder.run(&format!("produce t in.jsonl --bootstrap {address}")).ok();
    assert_eq!(
        folder.run(&format!("consume t --from-beginning --bootstrap {address}")).ok(),
        "a\nb\n"
    );

    let other = weirlog::Broker::start().unwrap();
    assert_eq!(
        folder.run(&format!("topic list --json --bootstrap {}", other.address())).ok().trim(),
        "[]"
    );
    let mut connection = TcpStream::connect(address).unwrap();
    drop(broker);
    assert!(!std::io::Read::read(&mut connection, &mut [0]).is_ok_and(|bytes| bytes > 0));

    folder.write("p.toml", "[topics.t.dedup]\nplugin = 'builtin:absent'");
    let error = weirlog::Broker::with_pipeline(folder.path("p.toml")).unwrap_err();
    assert!(error.to_string().contains("absent"), "{error}");
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let folder = Folder::new();
    folder.write("completions", folder.run("completions bash").ok());
    let script = r#"source "$0"; COMP_WORDS=(weirlog "$@"); COMP_CWORD=$#
                    _weirlog weirlog "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    let complete = |words: &[&str]| {
        let mut bash = Command::new("bash");
        Process::spawn(bash.args(["-c", script]).arg(folder.path("completions")).args(words))
            .finish()
            .ok()
    };
    assert_eq!(complete(&["qu"]), "quota\n");
    assert_eq!(complete(&["serve", "--audit"]), "--audit-log\n");
    for shell in ["zsh", "fish"] {
        assert!(folder.run(&format!("completions {shell}")).ok().contains("audit-log"));
    }
}
