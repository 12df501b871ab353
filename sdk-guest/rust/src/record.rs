//! The record that a plugin is given, and the reason with which it may turn one away.

use std::{borrow::Cow, fmt};

use crate::{
    Header,
    json::{self, Pointer},
};

/// A Kafka record. A part that the plugin left out of its `fields` reads as null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    /// The key. Null differs from empty.
    pub key: Option<&'a [u8]>,
    /// The value, null in a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers, in order.
    pub headers: &'a [Header<'a>],
    /// Milliseconds since the Unix epoch.
    pub timestamp_ms: i64,
    /// The offset in the log, or -1 on the produce path.
    pub offset: i64,
    /// Use this in place of randomness. It comes from the record's id when there is one, so
    /// that copies of a record meet on one partition.
    pub seed: u64,
}

impl<'a> Record<'a> {
    /// The value of the last header with this name, unless there is none or it is null.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.headers.iter().rfind(|header| header.key == name.as_bytes())?.value
    }

    /// The [bytes](json::Field::bytes) of a field of the JSON value. Rejects a tombstone, a value
    /// that is not JSON, and a field that is missing or null.
    pub fn field(&self, pointer: &Pointer) -> Result<Cow<'a, [u8]>, Reject> {
        let value = self.value.ok_or("the record has no value")?;
        Ok(pointer.require(json::find(value, pointer)?)?.bytes())
    }
}

/// Makes a record a dead letter, with a reason for whoever looks into it. In retention and compaction
/// it keeps the data instead. Made with `into()` or `?` from a string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject(pub(crate) Cow<'static, str>);

impl From<&'static str> for Reject {
    fn from(reason: &'static str) -> Self {
        Self(reason.into())
    }
}

impl From<String> for Reject {
    fn from(reason: String) -> Self {
        Self(reason.into())
    }
}

impl From<json::Error> for Reject {
    fn from(error: json::Error) -> Self {
        format!("the value is not JSON: {error}").into()
    }
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Reject {}
