//! Accepts JSON objects that have a field, and sends unreadable values to a topic of their own.

use serde::Deserialize;
use serde_json::{Map, Value};
use weirlog_sdk::{DeadLetter, Decision, Fields, Kind, Record, Reject, Rejection};

const UNREADABLE: &str = "the value is not a JSON object";

/// The stage's `config` table.
#[derive(Deserialize)]
#[serde(default)]
struct Plugin {
    required: String,
}

impl Default for Plugin {
    fn default() -> Self {
        Self { required: "customer".into() }
    }
}

impl DeadLetter for Plugin {
    fn fields(&self) -> Fields {
        Fields::VALUE
    }

    fn check(&self, record: &Record) -> Result<Decision, Reject> {
        // `record.field` finds a field several times faster, since it builds no tree.
        let object: Map<String, Value> = match record.value {
            None => return Ok(Decision::Accept),
            Some([]) => return Ok(Decision::Drop),
            Some(value) => serde_json::from_slice(value).map_err(|_| UNREADABLE)?,
        };
        if object.get(&self.required).is_none_or(Value::is_null) {
            return Err(format!("the field {} is missing", self.required).into());
        }
        Ok(Decision::Accept)
    }

    fn route(&self, _: &Record, rejection: Rejection, topics: &[&str]) -> usize {
        let is_unreadable = rejection.stage == Kind::DeadLetter && rejection.reason == UNREADABLE;
        if is_unreadable { topics.len() - 1 } else { 0 }
    }
}

weirlog_sdk::export!(dead_letter: Plugin);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_with_the_field_is_accepted() {
        let plugin: Plugin = weirlog_sdk::configure(r#"{"required": "user"}"#).unwrap();
        let check =
            |value: &[u8]| plugin.check(&Record { value: Some(value), ..Record::default() });
        assert_eq!(check(br#"{"user": 7}"#), Ok(Decision::Accept));
        assert_eq!(check(br#"{"user": null}"#), Err("the field user is missing".into()));
        assert_eq!(check(b"user=7"), Err(UNREADABLE.into()));
    }
}
