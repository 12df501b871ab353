//! Finds a record's key in its JSON value. As in the bundled plugins, a string counts as its
//! unescaped bytes and a number as its text, so both place a record alike.

use std::collections::HashMap;
use std::str::FromStr;

use serde_json::value::RawValue;

/// A JSON Pointer (RFC 6901).
#[derive(Clone)]
pub struct Pointer {
    text: String,
    tokens: Vec<String>,
}

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Pointer, String> {
        if !text.is_empty() && !text.starts_with('/') {
            return Err(format!(
                "a JSON Pointer starts with a slash, as in {:?}",
                format!("/{text}")
            ));
        }
        if !text.split('~').skip(1).all(|after| after.starts_with(['0', '1'])) {
            return Err(
                "in a JSON Pointer, a name's \"~\" is written \"~0\" and its \"/\" \"~1\"".into()
            );
        }
        let tokens =
            text.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~"));
        Ok(Pointer { text: text.to_owned(), tokens: tokens.collect() })
    }
}

impl Pointer {
    /// The string or number that this points at in `value`.
    pub fn find(&self, value: &[u8]) -> Result<Vec<u8>, String> {
        let no_key = |why: &str| format!("no key can be taken from {:?}: {why}", self.text);
        let mut json: &RawValue =
            serde_json::from_slice(value).map_err(|cause| no_key(&not_json(&cause)))?;
        for token in &self.tokens {
            json = step(json, token).ok_or_else(|| no_key("the value has no such field"))?;
        }
        match json.get().as_bytes() {
            [b'"', ..] => serde_json::from_str(json.get())
                .map(String::into_bytes)
                .map_err(|cause| no_key(&not_json(&cause))),
            number @ [b'-' | b'0'..=b'9', ..] => Ok(number.to_vec()),
            _ => Err(no_key("it is neither a string nor a number")),
        }
    }
}

fn step<'a>(json: &'a RawValue, token: &str) -> Option<&'a RawValue> {
    if json.get().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(json.get()).ok()?;
        return items.get(token.parse::<usize>().ok()?).copied();
    }
    serde_json::from_str::<HashMap<String, &RawValue>>(json.get()).ok()?.remove(token)
}

/// The parser's message without its line number, which counts within one line of the file.
pub(super) fn not_json(cause: &serde_json::Error) -> String {
    format!("it is not JSON ({})", cause.to_string().replace(" at line 1 column", " at column"))
}
