//! Makes a guest's bytes fit for a log, a header or a terminal.

use std::borrow::Cow;

/// How much is shown of a name or a message that a module has a say in.
const QUOTED_BYTES: usize = 512;

/// Text that may quote a module, made [`printable`].
pub(crate) fn quoted(text: &str) -> String {
    printable(text.as_bytes(), QUOTED_BYTES).into_owned()
}

/// At most `max_bytes` of UTF-8 on one line: control characters are escaped, invalid bytes are
/// replaced, and the work done does not depend on how long `bytes` is.
pub(crate) fn printable(bytes: &[u8], max_bytes: usize) -> Cow<'_, str> {
    // Three more, so that a character across the cut is dropped whole and not seen as invalid.
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(max_bytes + 3)]);
    if text.len() <= max_bytes && !text.contains(is_unsafe) {
        return text;
    }
    let mut clean = String::new();
    for character in text.chars() {
        if is_unsafe(character) {
            clean.extend(character.escape_default());
        } else {
            clean.push(character);
        }
    }
    clean.truncate(clean.floor_char_boundary(max_bytes));
    clean.into()
}

/// Controls, line separators, and the marks that reverse the direction of text.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
