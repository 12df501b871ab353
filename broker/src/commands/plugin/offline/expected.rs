//! A file of verdicts, one JSON object a line, against which a later run is held.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Context;
use serde_json::{Map, Value};
use weirlog_records::Body;

use super::outcome::Numbered;
use crate::exit::usage;
use crate::input::Input;
use crate::terminal::counted;

pub struct Expected(Vec<Map<String, Value>>);

/// A slip in a name must not cost the input or the module.
pub fn check_replaceable(path: &Path) -> anyhow::Result<()> {
    if path.is_file() && Expected::read(path).is_err() {
        return Err(usage(format!("{path:?} holds something other than verdicts; save elsewhere")));
    }
    Ok(())
}

pub fn save(path: &Path, verdicts: &[Numbered<'_>]) -> anyhow::Result<()> {
    let write = || {
        let mut file = BufWriter::new(File::create(path)?);
        for verdict in verdicts {
            serde_json::to_writer(&mut file, verdict)?;
            file.write_all(b"\n")?;
        }
        file.flush()
    };
    write().with_context(|| format!("cannot write {path:?}"))
}

impl Expected {
    pub fn read(path: &Path) -> anyhow::Result<Expected> {
        let input = Input { path: Some(path.to_owned()), ..Input::default() };
        let mut verdicts = Vec::new();
        for record in input.open().map_err(|error| usage(format!("{error:#}")))? {
            let record = record?;
            let text = Body::parse(&record.body).and_then(|body| body.value).unwrap_or_default();
            let fields: Option<Map<_, _>> = serde_json::from_slice(text).ok();
            verdicts.push(fields.filter(|it| it.contains_key("verdict")).ok_or_else(|| {
                usage(input.at(record.line, r#"expected a verdict, as in {"verdict": "pass"}"#))
            })?);
        }
        Ok(Expected(verdicts))
    }

    /// Each difference, in words. A field that the file leaves out may be anything.
    pub fn differences(&self, verdicts: &[Numbered<'_>]) -> anyhow::Result<Vec<String>> {
        let mut differences = Vec::new();
        if self.0.len() != verdicts.len() {
            differences.push(format!(
                "the file has {}, and the input {}",
                counted(self.0.len() as u64, "verdict"),
                counted(verdicts.len() as u64, "record"),
            ));
        }
        for (expected, verdict) in self.0.iter().zip(verdicts) {
            let actual = serde_json::to_value(verdict)?;
            if expected.iter().any(|(name, value)| actual.get(name) != Some(value)) {
                let expected = serde_json::to_string(expected)?;
                differences
                    .push(format!("line {}: expected {expected}, got {actual}", verdict.line));
            }
        }
        Ok(differences)
    }
}
