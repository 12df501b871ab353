//! JSON Pointers (RFC 6901), parsed once so that a scan only compares.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de};

use super::Field;
use crate::Reject;

/// The path to a field, such as `/customer/id` or `/items/0`. A config may hold one as a string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    text: String,
    pub(super) steps: Vec<Step>,
}

/// One step down, into an object or, if the name is a number, an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Step {
    pub name: String,
    pub index: Option<usize>,
}

impl Pointer {
    /// Passes on what was found at this pointer, or rejects it by name if it is missing or null.
    pub fn require<'a>(&self, found: Option<Field<'a>>) -> Result<Field<'a>, Reject> {
        match found {
            Some(field) if field.is_null() => Err(format!("field {self} is null").into()),
            Some(field) => Ok(field),
            None => Err(format!("field {self} is missing").into()),
        }
    }
}

impl FromStr for Pointer {
    type Err = PointerError;

    fn from_str(text: &str) -> Result<Self, PointerError> {
        let invalid = |advice| PointerError { text: text.to_owned(), advice };
        if !text.is_empty() && !text.starts_with('/') {
            return Err(invalid("start it with `/`, as in `/customer/id`"));
        }
        if !text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1'])) {
            return Err(invalid("write a `~` in a name as `~0`, and a `/` as `~1`"));
        }
        let step = |token: &str| Step {
            name: token.replace("~1", "/").replace("~0", "~"),
            index: token.parse().ok().filter(|_| token == "0" || !token.starts_with(['0', '+'])),
        };
        Ok(Self { text: text.to_owned(), steps: text.split('/').skip(1).map(step).collect() })
    }
}

impl<'de> Deserialize<'de> for Pointer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Why a string is not a JSON Pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PointerError {
    text: String,
    advice: &'static str,
}

impl fmt::Display for PointerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is not a JSON Pointer; {}", self.text, self.advice)
    }
}

impl std::error::Error for PointerError {}
