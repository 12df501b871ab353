//! Finds fields in JSON by pointer, in one pass and without building a tree.
//!
//! The whole document is checked against RFC 8259, wherever the field lies. Of repeated keys the
//! last counts. A document may sit behind Schema Registry's five-byte prefix.

mod pointer;
mod scan;

use std::{borrow::Cow, fmt, slice};

pub use pointer::{Pointer, PointerError};

/// The deepest nesting of arrays and objects that is read.
pub const MAX_DEPTH: usize = 127;

/// The field that `pointer` names, if `document` has it.
pub fn find<'a>(document: &'a [u8], pointer: &Pointer) -> Result<Option<Field<'a>>, Error> {
    let mut found = [None];
    scan::scan(utf8(document)?, slice::from_ref(pointer), &mut found)?;
    Ok(found[0])
}

/// The field that each of `pointers` names. With no pointers, this only checks the document.
pub fn find_all<'a>(
    document: &'a [u8],
    pointers: &[Pointer],
) -> Result<Vec<Option<Field<'a>>>, Error> {
    let text = utf8(document)?;
    let mut found = vec![None; pointers.len()];
    for start in (0..pointers.len().max(1)).step_by(scan::MAX_POINTERS) {
        let pass = start..pointers.len().min(start + scan::MAX_POINTERS);
        scan::scan(text, &pointers[pass.clone()], &mut found[pass])?;
    }
    Ok(found)
}

/// `value` without Schema Registry's prefix: a zero byte, which starts no JSON, and a schema id.
pub fn strip_registry_prefix(value: &[u8]) -> &[u8] {
    match value {
        [0, _, _, _, _, document @ ..] => document,
        _ => value,
    }
}

fn utf8(document: &[u8]) -> Result<&str, Error> {
    str::from_utf8(strip_registry_prefix(document))
        .map_err(|error| Error { problem: "invalid UTF-8", at: error.valid_up_to() })
}

/// A value inside a document that has been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a>(&'a str);

impl<'a> Field<'a> {
    /// The JSON as it is written, with a string's quotes and escapes.
    pub fn text(self) -> &'a str {
        self.0
    }

    /// Whether it is `null`.
    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    /// The unescaped string, if it is one.
    pub fn string(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        Some(if inner.contains('\\') { scan::unescape(inner).into() } else { inner.into() })
    }

    /// What to hash or compare: a string's unescaped UTF-8, or anything else as it is written.
    pub fn bytes(self) -> Cow<'a, [u8]> {
        match self.string().unwrap_or(self.0.into()) {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        }
    }
}

/// Why a document is not JSON, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    problem: &'static str,
    at: usize,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {}", self.problem, self.at)
    }
}

impl std::error::Error for Error {}
