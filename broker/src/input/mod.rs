//! Reads records from JSON Lines, in either form. Nothing is guessed: a line is sent as it stands, or
//! refused with its file and number.

mod lines;
mod pointer;
pub mod whole_record;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow};
use lines::Lines;
pub use pointer::Pointer;
use weirlog_records::{Body, Header, Timestamp, encode_body};
use whole_record::WholeRecord;

const SPREAD_JSON: &str = "this looks like JSON spread over several lines, but each line is one \
                           record; `jq -c .` joins them, and `jq -c '.[]'` unpacks an array";
const SECONDS: &str = "this timestamp falls early in 1970; it is read as milliseconds, not seconds";
/// The years 2001 to 2065, if the unit is seconds.
const LIKELY_SECONDS: std::ops::Range<i64> = 1_000_000_000..3_000_000_000;

/// A record that is ready to be sent.
pub struct Outgoing {
    /// The line that it came from.
    pub line: u64,
    pub timestamp: Timestamp,
    /// Its key, value and headers, as a batch holds them.
    pub body: Vec<u8>,
    /// Why the line, though valid, is probably not what was meant.
    pub doubt: Option<&'static str>,
}

impl Outgoing {
    pub fn key(&self) -> Option<&[u8]> {
        Body::parse(&self.body)?.key
    }
}

/// Where lines come from, and how they become records.
#[derive(Clone, Default)]
pub struct Input {
    /// The file, or none for standard input.
    pub path: Option<PathBuf>,
    /// Whether a line is a whole record, and not just a value.
    pub whole_records: bool,
    /// Where in each value its key is.
    pub key_pointer: Option<Pointer>,
    /// Added after each record's own headers.
    pub headers: Vec<(String, String)>,
    /// If set, a line without a timestamp gets this and a second for each line before, not the time.
    pub first_timestamp: Option<Timestamp>,
}

impl Input {
    /// The file that an argument names, or for `-` standard input. Its name may say that it holds whole records.
    pub fn named(path: &Path, whole_records: bool) -> Input {
        Input {
            path: (path != "-").then(|| path.to_owned()),
            whole_records: whole_records || parse_file_name(path).is_some_and(|(_, whole)| whole),
            ..Input::default()
        }
    }
}

/// Splits a name such as `orders.records.jsonl.gz` into its topic and whether it holds whole records.
pub fn parse_file_name(path: &Path) -> Option<(&str, bool)> {
    let name = path.file_name()?.to_str()?;
    let stem = name.strip_suffix(".gz").unwrap_or(name).strip_suffix(".jsonl")?;
    Some(stem.strip_suffix(".records").map_or((stem, false), |topic| (topic, true)))
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => path.display().fmt(f),
            None => f.write_str("standard input"),
        }
    }
}

impl Input {
    /// Whether it can be read twice.
    pub fn is_regular_file(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.is_file())
    }

    /// Starts reading from the top. It blocks until the first bytes have come.
    pub fn open(&self) -> anyhow::Result<Reader<'_>> {
        let open = || {
            let source: Box<dyn Read> = match &self.path {
                Some(path) => Box::new(File::open(path)?),
                None => Box::new(io::stdin()),
            };
            Lines::new(source)
        };
        Ok(Reader { input: self, lines: open().with_context(|| format!("cannot read {self}"))? })
    }

    /// Puts this input's name and a line number before `cause`.
    pub fn at(&self, line: u64, cause: impl fmt::Display) -> anyhow::Error {
        anyhow!("{self}:{line}: {cause}")
    }

    /// The record that a line with this text stands for.
    pub fn record(&self, line: u64, text: &[u8]) -> Result<Outgoing, String> {
        let is_opening = matches!(text.trim_ascii(), b"[" | b"{");
        if is_opening && (self.whole_records || self.key_pointer.is_some()) {
            return Err(SPREAD_JSON.to_owned());
        }
        let whole =
            if self.whole_records { WholeRecord::parse(text)? } else { WholeRecord::default() };
        let value = if self.whole_records { whole.value.as_deref() } else { Some(text) };
        let found =
            self.key_pointer.as_ref().zip(value).map(|(pointer, value)| pointer.find(value));
        let key = found.transpose()?.or(whole.key);
        let own = whole.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() });
        let added = (self.headers.iter())
            .map(|(key, value)| Header { key: key.as_bytes(), value: Some(value.as_bytes()) });
        let mut body = Vec::with_capacity(text.len() + 16);
        encode_body(&mut body, key.as_deref(), value, own.chain(added));
        let by_line =
            self.first_timestamp.map(|first| Timestamp(first.0 + (line as i64 - 1) * 1000));
        let timestamp = whole.timestamp.or(by_line).unwrap_or_else(now);
        let in_seconds = LIKELY_SECONDS.contains(&timestamp.0);
        let doubt = is_opening.then_some(SPREAD_JSON).or(in_seconds.then_some(SECONDS));
        Ok(Outgoing { line, timestamp, body, doubt })
    }
}

fn now() -> Timestamp {
    Timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64)
}

/// The records of an [`Input`], in order.
pub struct Reader<'a> {
    input: &'a Input,
    lines: Lines,
}

impl Reader<'_> {
    /// Whether the next record can be had without waiting for the source.
    pub fn has_line_ready(&self) -> bool {
        self.lines.has_line_ready()
    }
}

impl Iterator for Reader<'_> {
    type Item = anyhow::Result<Outgoing>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = match self.lines.next_line().transpose()? {
            Ok((line, text)) => self.input.record(line, text),
            Err(cause) => Err(cause.to_string()),
        };
        Some(record.map_err(|cause| self.input.at(self.lines.number(), cause)))
    }
}
