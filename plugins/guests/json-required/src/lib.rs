//! Rejects a value unless it is JSON in which the listed fields are present and not null.

use serde::Deserialize;
use weirlog_sdk::{
    DeadLetter, Decision, Fields, Record, Reject,
    json::{self, Pointer},
};

#[derive(Deserialize)]
struct JsonRequired {
    pointers: Vec<Pointer>,
}

impl DeadLetter for JsonRequired {
    fn fields(&self) -> Fields {
        Fields::VALUE
    }

    fn check(&self, record: &Record) -> Result<Decision, Reject> {
        let Some(value) = record.value else { return Ok(Decision::Accept) };
        for (pointer, found) in self.pointers.iter().zip(json::find_all(value, &self.pointers)?) {
            pointer.require(found)?;
        }
        Ok(Decision::Accept)
    }
}

weirlog_sdk::export!(dead_letter: JsonRequired);
