//! A config is read into the plugin's own type, and refused by the name of the key at fault.

use serde::Deserialize;
use weirlog_sdk::{Decision, Record, Reject, configure};

#[derive(Debug, Deserialize, PartialEq)]
struct Config {
    limit: u32,
    region: Option<String>,
}

#[test]
fn a_config_becomes_the_plugins_type() {
    assert_eq!(configure(r#"{"limit": 3}"#), Ok(Config { limit: 3, region: None }));
}

#[test]
fn each_mistake_names_its_key() {
    for (json, message) in [
        ("{}", "missing config key `limit`"),
        (r#"{"limti": 3}"#, "unknown config key `limti`; did you mean `limit`?"),
        (r#"{"colour": 3}"#, "unknown config key `colour`; the keys are `limit`, `region`"),
        (r#"{"limit": "3"}"#, r#"config key `limit`: invalid type: string "3", expected u32"#),
    ] {
        assert_eq!(configure::<Config>(json).unwrap_err().to_string(), message);
    }
}

fn accept(_: &Record) -> Result<Decision, Reject> {
    Ok(Decision::Accept)
}

// The one form of the macro that no bundled plugin compiles.
weirlog_sdk::export!(dead_letter: fn accept);
