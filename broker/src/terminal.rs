//! What the program prints. Results go to standard output and remarks to standard error, and text
//! from records or files never reaches a terminal as control characters.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
pub use weirlog_pipeline::file::time_text as duration;
use weirlog_records::NodeId;

use crate::exit::ClosedPipe;

/// Spells out control characters, and those that reorder the text around them.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' => escaped.extend(c.escape_default()),
            _ if c.is_control()
                || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') =>
            {
                // JSON's own form, so that escaped JSON still means the same.
                let _ = write!(escaped, "\\u{:04x}", u32::from(c));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Like [`escape`], and spells out the bytes that are not UTF-8.
pub fn escape_bytes(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks
        .map(|chunk| format!("{}{}", escape(chunk.valid()), chunk.invalid().escape_ascii()))
        .collect()
}

fn escape_lines(text: impl Display) -> String {
    text.to_string().split('\n').map(escape).collect::<Vec<_>>().join("\n")
}

/// The error for a failed write to standard output.
pub fn output_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

/// Prints lines to standard output.
pub fn say(text: impl Display) -> anyhow::Result<()> {
    writeln!(io::stdout(), "{}", escape_lines(text)).map_err(output_error)
}

/// Prints a value to standard output as one line of JSON.
pub fn say_json(value: &impl Serialize) -> anyhow::Result<()> {
    say(serde_json::to_string(value)?)
}

/// Prints lines to standard error. If that fails, there is nowhere to say so.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape_lines(text));
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// As in "1 record" and "1,200 records".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A percentage that rounds neither some to none, nor most to all.
pub fn share(part: u64, whole: u64) -> String {
    match (part * 100 + whole / 2) / whole.max(1) {
        0 if part > 0 => "<1%".to_owned(),
        100 if part < whole => ">99%".to_owned(),
        percent => format!("{percent}%"),
    }
}

/// A bar whose length is in proportion to the longest one's. Only nothing has none.
pub fn bar(count: u64, most: u64) -> String {
    const LONGEST_CHARS: u64 = 30;
    "█".repeat((count * LONGEST_CHARS).div_ceil(most.max(1)) as usize)
}

/// The start of a text, with dots if there is more.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let end = text.char_indices().nth(max_chars);
    end.map_or(text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}

/// A value, or "-" if there is none.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// As in "1,2,3".
pub fn ids(nodes: &[NodeId]) -> String {
    nodes.iter().map(NodeId::to_string).collect::<Vec<_>>().join(",")
}

/// Lines rows up in columns, `indent` spaces in. Those in `numeric` are set to the right.
pub fn table(
    indent: usize,
    numeric: &[usize],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    for row in rows {
        table.add_row(row.iter().map(|cell| escape(cell)));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { indent as u16 } else { 2 }, 0));
        if numeric.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// A [`table`] at the margin, under a row of headings.
pub fn headed_table(
    heading: &[&str],
    numeric: &[usize],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let heading = heading.iter().map(ToString::to_string).collect();
    table(0, numeric, [heading].into_iter().chain(rows))
}

/// A line of progress, drawn only if standard error is a terminal, and cleared when dropped.
pub fn progress(doing: &str, unit: &str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => {
            (ProgressBar::new(total), "{prefix} {bar:30} {human_pos} of {human_len} {msg}")
        }
        None => (ProgressBar::no_length(), "{prefix}: {human_pos} {msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_prefix(escape(doing)).with_message(unit.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_stray_bytes_are_spelt_out() {
        let text = b"\x1b[2J\r\n\xc2\x9b \xff caf\xc3\xa9 \xe2\x80\xae";
        assert_eq!(escape_bytes(text), r"\u001b[2J\r\n\u009b \xff café \u202e");
    }
}
