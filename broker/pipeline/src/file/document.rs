//! Opens a TOML file as people save it, and collects its problems, each with its line.

use std::cell::RefCell;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::Entry;

const MAX_TEXT_BYTES: u64 = 8 << 20;
const MAX_SHOWN_PROBLEMS: usize = 20;
const MAX_SHOWN_CHARS: usize = 160;

/// Why a file was refused.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// It cannot be read as text.
    #[error("cannot read {path:?}: {cause}")]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// What it says is wrong. There is at least one problem, and they are in the file's order.
    #[error("{}", list(.0))]
    Invalid(Vec<Problem>),
}

fn list(problems: &[Problem]) -> String {
    let mut parts: Vec<_> =
        problems.iter().take(MAX_SHOWN_PROBLEMS).map(Problem::to_string).collect();
    if problems.len() > parts.len() {
        parts.push(format!("and {} more", problems.len() - parts.len()));
    }
    parts.join("\n")
}

/// One thing that is wrong with a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Problem {
    /// The file.
    pub path: PathBuf,
    /// The line, counted from 1.
    pub line: usize,
    /// The start of that line's text.
    pub excerpt: String,
    /// The whole dotted key. It is empty if the problem is with no key.
    pub key: String,
    /// What is wrong, and what to do.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { path, line, excerpt, key, message } = self;
        let colon = if key.is_empty() { "" } else { ": " };
        write!(f, "{}:{line}: {key}{colon}{message}", path.display())?;
        if excerpt.is_empty() { Ok(()) } else { write!(f, "\n{line:>5} | {excerpt}") }
    }
}

/// A file that is being checked.
pub(super) struct Document<'a> {
    path: &'a Path,
    text: &'a str,
    line_starts: Vec<usize>,
    problems: RefCell<Vec<Problem>>,
}

impl Document<'_> {
    pub fn problem(&self, at: usize, key: &str, message: String) -> Problem {
        let line = self.line_starts.partition_point(|start| *start <= at);
        let excerpt = self.text[self.line_starts[line - 1]..]
            .chars()
            .take_while(|c| *c != '\n')
            .take(MAX_SHOWN_CHARS)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect::<String>();
        let excerpt = excerpt.trim().to_owned();
        Problem { path: self.path.to_owned(), line, excerpt, key: key.to_owned(), message }
    }

    pub fn report(&self, problem: Problem) {
        self.problems.borrow_mut().push(problem);
    }
}

/// Parses the TOML file at `path` and hands its top table to `read`. It fails if `read`
/// [refuses](Entry::refuse) any entry.
pub fn read_toml<T>(path: &Path, read: impl FnOnce(&Entry<'_>) -> T) -> Result<T, FileError> {
    let text =
        read_text(path).map_err(|cause| FileError::Unreadable { path: path.to_owned(), cause })?;
    parse_toml(path, &text, read)
}

pub(super) fn parse_toml<T>(
    path: &Path,
    text: &str,
    read: impl FnOnce(&Entry<'_>) -> T,
) -> Result<T, FileError> {
    let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1));
    let document =
        Document { path, text, line_starts: line_starts.collect(), problems: RefCell::default() };
    let root = DeTable::parse(text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        let mut problem = document.problem(at, "", format!("not TOML: {}", error.message()));
        problem.message.push_str(syntax_hint(&problem.excerpt));
        FileError::Invalid(vec![problem])
    })?;
    let value = read(&Entry::root(&document, &DeValue::Table(root.into_inner())));
    let mut problems = document.problems.take();
    problems.sort_by_key(|problem| problem.line);
    if problems.is_empty() { Ok(value) } else { Err(FileError::Invalid(problems)) }
}

/// Names the slips that the parser's own message leaves hard to see.
fn syntax_hint(line: &str) -> &'static str {
    let value = line.split_once('=').map_or("", |(_, value)| value.trim_start());
    if line.contains(['“', '”', '‘', '’']) {
        "; replace the curly quotes with straight ones"
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        "; the line holds a no-break or invisible space, so type it again"
    } else if value.starts_with(|c: char| c.is_ascii_digit())
        && value.ends_with(char::is_alphabetic)
    {
        "; a value with a unit goes in quotes, as in \"24h\""
    } else {
        ""
    }
}

pub(super) fn read_bytes(path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit_bytes {
        return Err(io::Error::other(format!("it is over the limit of {limit_bytes} bytes")));
    }
    Ok(bytes)
}

/// Line ends are made alike, so that a file means the same on whichever system it was saved.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = read_bytes(path, MAX_TEXT_BYTES)?;
    let text = match bytes[..] {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Err("it is UTF-32".to_owned()),
        [0xff, 0xfe, ..] | [1..0x80, 0, ..] => from_utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..0x80, 0, ..] => from_utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            format!("line {} is not UTF-8", good.split(|byte| *byte == b'\n').count())
        }),
    };
    let text = text.map_err(|cause| io::Error::other(format!("{cause}; save it as UTF-8 text")))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (units, odd) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(units.iter().copied().map(unit)).collect();
    text.ok().filter(|_| odd.is_empty()).ok_or_else(|| "it is damaged UTF-16".to_owned())
}
