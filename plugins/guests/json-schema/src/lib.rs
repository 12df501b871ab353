//! Rejects a value unless it is JSON that a JSON Schema allows. No reference is ever fetched.

#[cfg(target_arch = "wasm32")]
mod entropy;

use jsonschema::{Validator, json::JsonText};
use serde::Deserialize;
use serde_json::Value;
use weirlog_sdk::{DeadLetter, Decision, Fields, Record, Reject, json};

#[derive(Deserialize)]
struct JsonSchema {
    schema: Schema,
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Schema(Validator<JsonText>);

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(schema: Value) -> Result<Self, String> {
        let schema = match schema {
            Value::String(text) => serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .map_err(|error| format!("it is not JSON: {error}"))?,
            table => table,
        };
        let options = jsonschema::options_for::<JsonText>().offline().should_validate_formats(true);
        options.build(&schema).map(Self).map_err(|error| match error.instance_path().as_str() {
            "" => format!("it is not a usable JSON Schema: {error}"),
            path => format!("it is not a usable JSON Schema: at {path}, {error}"),
        })
    }
}

impl DeadLetter for JsonSchema {
    fn fields(&self) -> Fields {
        Fields::VALUE
    }

    fn check(&self, record: &Record) -> Result<Decision, Reject> {
        let Some(value) = record.value else { return Ok(Decision::Accept) };
        let document = JsonText::parse(json::strip_registry_prefix(value))
            .map_err(|error| format!("the value is not JSON: {error}"))?;
        let Err(error) = self.schema.0.validate(document.root()) else {
            return Ok(Decision::Accept);
        };
        // Masked: the dead letter holds the value, and like failures then share one reason.
        let (rule, detail) = (error.kind().keyword(), error.masked_with("it"));
        Err(match error.instance_path().as_str() {
            "" => format!("the value breaks the rule `{rule}`: {detail}"),
            path => format!("field {path} breaks the rule `{rule}`: {detail}"),
        }
        .into())
    }
}

weirlog_sdk::export!(dead_letter: JsonSchema);
