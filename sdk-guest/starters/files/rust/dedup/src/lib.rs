//! Takes each record's id from a header. Every spelling of a UUID is the same id.

use serde::Deserialize;
use weirlog_sdk::{Dedup, Fields, Id, Record, Reject, normalize_uuid};

/// The stage's `config` table.
#[derive(Deserialize)]
#[serde(default)]
struct Plugin {
    header: String,
}

impl Default for Plugin {
    fn default() -> Self {
        Self { header: "id".into() }
    }
}

impl Dedup for Plugin {
    fn fields(&self) -> Fields {
        Fields::HEADERS
    }

    fn id<'a>(&self, record: &Record<'a>) -> Result<Option<Id<'a>>, Reject> {
        match record.header(&self.header) {
            None => Err(format!("the header {} is missing", self.header).into()),
            // A producer sends an empty id to skip the check.
            Some([]) => Ok(None),
            Some(id) => Ok(Some(normalize_uuid(id.into()))),
        }
    }
}

weirlog_sdk::export!(dedup: Plugin);

#[cfg(test)]
mod tests {
    use weirlog_sdk::Header;

    use super::*;

    #[test]
    fn the_id_is_the_header_in_its_normal_form() {
        let plugin: Plugin = weirlog_sdk::configure(r#"{"header": "guid"}"#).unwrap();
        let headers = &[Header { key: b"guid", value: Some(b"6F1C2A9E83B44D579A0E5C7D1B2F3A41") }];
        let id = plugin.id(&Record { headers, ..Record::default() }).unwrap().unwrap();
        assert_eq!(*id, *b"6f1c2a9e-83b4-4d57-9a0e-5c7d1b2f3a41");
        assert_eq!(plugin.id(&Record::default()), Err("the header guid is missing".into()));
    }
}
