//! Rejects a value unless it is JSON that a JSON Schema allows. No reference is ever fetched.

#[cfg(target_arch = "wasm32")]
mod entropy;

use std::collections::BTreeSet;

use jsonschema::{PatternCache, PatternOptions, Validator, json::JsonText};
use serde::Deserialize;
use serde_json::{Value, json};
use weirlog_sdk::{DeadLetter, Decision, Fields, Record, Reject, json};

const MAX_PATTERN_BYTES: usize = 10 << 20;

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
        // With a size limit, every pattern is compiled now and none on first use.
        let options = jsonschema::options_for::<JsonText>()
            .offline()
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::fancy_regex().size_limit(MAX_PATTERN_BYTES))
            .with_pattern_cache(PatternCache::new());
        let validator =
            options.build(&schema).map_err(|error| match error.instance_path().as_str() {
                "" => format!("it is not a usable JSON Schema: {error}"),
                path => format!("it is not a usable JSON Schema: at {path}, {error}"),
            })?;
        let mut patterns = BTreeSet::new();
        find_patterns(&schema, &mut patterns);
        for pattern in patterns {
            if let Ok(probe) = options.build(&json!({"pattern": pattern})) {
                warm_up(&probe);
            }
        }
        Ok(Self(validator))
    }
}

fn find_patterns<'a>(schema: &'a Value, found: &mut BTreeSet<&'a str>) {
    match schema {
        Value::Array(items) => items.iter().for_each(|item| find_patterns(item, found)),
        Value::Object(members) => {
            found.extend(schema["pattern"].as_str());
            let by_name = schema["patternProperties"].as_object();
            found.extend(by_name.into_iter().flat_map(|names| names.keys().map(String::as_str)));
            members.values().for_each(|member| find_patterns(member, found));
        }
        _ => {}
    }
}

/// A pattern's first match sets up its scratch memory, which can take more fuel than a small
/// record has. Several lengths are tried, since a text of an impossible length sets up nothing.
fn warm_up(probe: &Validator<JsonText>) {
    for length in 1..=64 {
        if let Ok(text) = JsonText::parse(format!("\"{}\"", "a".repeat(length)).as_bytes()) {
            let _ = probe.is_valid(text.root());
        }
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
