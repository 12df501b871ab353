//! Removes the records in which a field has one of some values, and keeps all others.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use weirlog_sdk::json::{self, Pointer};
use weirlog_sdk::{Compaction, Fields, Record, Reject, Standing};

#[derive(Deserialize)]
struct Erase {
    pointer: Pointer,
    values: BTreeSet<Text>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "Value")]
struct Text(Vec<u8>);

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text.into())),
            Value::Number(number) => Ok(Self(number.to_string().into())),
            _ => Err("each value is a string or a number"),
        }
    }
}

impl Compaction for Erase {
    fn fields(&self) -> Fields {
        Fields::VALUE
    }

    fn standing<'a>(&self, record: &Record<'a>) -> Result<Standing<'a>, Reject> {
        let Some(value) = record.value else { return Ok(Standing::Keep) };
        let field = json::find(value, &self.pointer)?.filter(|field| !field.is_null());
        let is_listed = field.is_some_and(|it| self.values.contains(&Text(it.bytes().into())));
        Ok(if is_listed { Standing::Drop } else { Standing::Keep })
    }
}

weirlog_sdk::export!(compaction: Erase);
