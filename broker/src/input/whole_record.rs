//! A whole record as one line of JSON. What [`to_json`] writes, [`WholeRecord::parse`] reads back
//! byte for byte.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::Value;
use weirlog_pipeline::file::nearest;
use weirlog_records::{Offset, PartitionIndex, Record, Timestamp};

use super::pointer::not_json;

const FIELDS: [&str; 4] = ["key", "value", "headers", "timestamp"];
const HEADERS_FORM: &str = r#""headers" must be a list of pairs, as in [["Id", "7"]]"#;

/// A record as a line states it.
#[derive(Default)]
pub struct WholeRecord {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pub timestamp: Option<Timestamp>,
}

impl WholeRecord {
    /// An unknown field is refused: skipping it would turn a plain JSON value into a tombstone.
    pub fn parse(line: &[u8]) -> Result<WholeRecord, String> {
        let Value::Object(fields) =
            serde_json::from_slice(line).map_err(|cause| not_json(&cause))?
        else {
            return Err(
                r#"a record is an object on one line, as in {"key": "k", "value": "v"}"#.into()
            );
        };
        let mut record = WholeRecord::default();
        for (name, field) in fields {
            match (name.as_str(), field) {
                ("key", key) => record.key = bytes("\"key\"", key)?,
                ("value", value) => record.value = bytes("\"value\"", value)?,
                ("headers" | "timestamp", Value::Null) | ("partition" | "offset", _) => {}
                ("headers", Value::Array(pairs)) => {
                    record.headers = pairs.into_iter().map(header).collect::<Result<_, _>>()?;
                }
                ("headers", _) => return Err(HEADERS_FORM.into()),
                ("timestamp", time) => {
                    let ms = time.as_i64().filter(|ms| *ms >= Timestamp::NONE.0);
                    let ms = ms
                        .ok_or("\"timestamp\" must be a whole number of milliseconds since 1970")?;
                    record.timestamp = Some(Timestamp(ms));
                }
                _ => {
                    let advice = match nearest(&name, FIELDS) {
                        Some(nearest) => format!("did you mean {nearest:?}?"),
                        None => format!("a whole record has only {}", FIELDS.join(", ")),
                    };
                    let name: String = name.chars().take(100).collect();
                    return Err(format!("unknown field {name:?}; {advice}"));
                }
            }
        }
        Ok(record)
    }
}

fn header(pair: Value) -> Result<(Vec<u8>, Option<Vec<u8>>), String> {
    let [name, value]: [Value; 2] = serde_json::from_value(pair).map_err(|_| HEADERS_FORM)?;
    let name = bytes("a header's name", name)?.ok_or("a header's name cannot be null")?;
    Ok((name, bytes("a header's value", value)?))
}

fn bytes(what: &str, field: Value) -> Result<Option<Vec<u8>>, String> {
    let encoded =
        field.as_object().filter(|only| only.len() == 1).and_then(|only| only.get("base64"));
    if let Some(Value::String(encoded)) = encoded {
        let decoded = BASE64_STANDARD.decode(encoded);
        return decoded.map(Some).map_err(|cause| format!("{what} is not base64: {cause}"));
    }
    match field {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.into_bytes())),
        _ => Err(format!(
            r#"{what} must be a string, null or {{"base64": "..."}}; put JSON inside a string"#
        )),
    }
}

/// Bytes as JSON: a string if they are UTF-8.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Data<'a> {
    Text(&'a str),
    Binary { base64: String },
}

impl<'a> From<&'a [u8]> for Data<'a> {
    fn from(bytes: &'a [u8]) -> Data<'a> {
        str::from_utf8(bytes)
            .map_or_else(|_| Data::Binary { base64: BASE64_STANDARD.encode(bytes) }, Data::Text)
    }
}

/// A stored record in this form, with its place.
pub fn to_json<'a>(
    partition: Option<PartitionIndex>,
    offset: Offset,
    record: &Record<'a>,
) -> impl Serialize + use<'a> {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        partition: Option<PartitionIndex>,
        offset: Offset,
        timestamp: Timestamp,
        key: Option<Data<'a>>,
        headers: Vec<(Data<'a>, Option<Data<'a>>)>,
        value: Option<Data<'a>>,
    }
    let body = record.body;
    Line {
        partition,
        offset,
        timestamp: record.timestamp,
        key: body.key.map(Data::from),
        headers: body
            .headers()
            .map(|header| (header.key.into(), header.value.map(Data::from)))
            .collect(),
        value: body.value.map(Data::from),
    }
}
