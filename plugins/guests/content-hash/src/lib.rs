//! Takes a digest of a record's key and value, or of chosen fields, as its id.
//!
//! The digest is cryptographic, since a collision would drop a unique record.

use serde::Deserialize;
use weirlog_sdk::{
    Dedup, Fields, Id, Record, Reject,
    json::{self, Pointer},
};

#[derive(Deserialize)]
struct ContentHash {
    pointers: Option<Pointers>,
}

#[derive(Deserialize)]
#[serde(try_from = "Vec<Pointer>")]
struct Pointers(Vec<Pointer>);

impl TryFrom<Vec<Pointer>> for Pointers {
    type Error = &'static str;

    fn try_from(pointers: Vec<Pointer>) -> Result<Self, Self::Error> {
        if pointers.is_empty() {
            return Err("it is empty, so all records would be duplicates; list a field or omit it");
        }
        Ok(Self(pointers))
    }
}

impl Dedup for ContentHash {
    fn fields(&self) -> Fields {
        if self.pointers.is_some() { Fields::VALUE } else { Fields::KEY | Fields::VALUE }
    }

    fn id<'a>(&self, record: &Record<'a>) -> Result<Option<Id<'a>>, Reject> {
        let mut digest = blake3::Hasher::new();
        // Each part goes in behind its length, so that no two lists of parts read alike.
        let mut add = |part: Option<&[u8]>| {
            digest.update(&part.map_or(-1, |part| part.len() as i32).to_le_bytes());
            digest.update(part.unwrap_or_default());
        };
        match (&self.pointers, record.value) {
            (None, value) => [record.key, value].into_iter().for_each(add),
            (Some(_), None) => return Ok(None),
            (Some(Pointers(pointers)), Some(value)) => {
                for (pointer, found) in pointers.iter().zip(json::find_all(value, pointers)?) {
                    match found {
                        Some(field) if field.is_null() => add(None),
                        _ => add(Some(&pointer.require(found)?.bytes())),
                    }
                }
            }
        }
        Ok(Some(digest.finalize().as_bytes().to_vec().into()))
    }
}

weirlog_sdk::export!(dedup: ContentHash);
