//! The JSON scanner: one pass that checks every byte, and recurses at most `MAX_DEPTH` deep.
//!
//! Each function takes the position at which its piece begins and returns the one just after it.

use std::iter;

use super::{Error, Field, MAX_DEPTH, Pointer, pointer::Step};

/// The pointers that lead to or through the value being read, a bit each.
type Live = u32;
pub(super) const MAX_POINTERS: usize = Live::BITS as usize;

/// Checks `text`, and sets `found` for each of at most `MAX_POINTERS` pointers.
pub(super) fn scan<'a>(
    text: &'a str,
    pointers: &[Pointer],
    found: &mut [Option<Field<'a>>],
) -> Result<(), Error> {
    let bytes = text.as_bytes();
    let all = ((1u64 << pointers.len()) - 1) as Live;
    let end = Scanner { text, pointers, found }.value(space(bytes, 0), 0, all)?;
    match space(bytes, end) {
        at if at == bytes.len() => Ok(()),
        at => fail("more text after the document", at),
    }
}

struct Scanner<'a, 'p> {
    text: &'a str,
    pointers: &'p [Pointer],
    found: &'p mut [Option<Field<'a>>],
}

impl Scanner<'_, '_> {
    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize, live: Live) -> Result<usize, Error> {
        let bytes = self.text.as_bytes();
        let end = match bytes.get(at) {
            Some(b'"') => string(bytes, at)?.0,
            Some(b'-' | b'0'..=b'9') => number(bytes, at)?,
            Some(b'{' | b'[') => self.container(at, depth, live)?,
            Some(b't') if bytes[at..].starts_with(b"true") => at + 4,
            Some(b'f') if bytes[at..].starts_with(b"false") => at + 5,
            Some(b'n') if bytes[at..].starts_with(b"null") => at + 4,
            _ => return fail("expected a value", at),
        };
        for pointer in each(live) {
            if self.pointers[pointer].steps.len() == depth {
                self.found[pointer] = Some(Field(&self.text[at..end]));
            }
        }
        Ok(end)
    }

    fn container(&mut self, start: usize, depth: usize, live: Live) -> Result<usize, Error> {
        if depth == MAX_DEPTH {
            return fail("nesting deeper than 127 levels", start);
        }
        let (text, bytes) = (self.text, self.text.as_bytes());
        let is_object = bytes[start] == b'{';
        let close = if is_object { b'}' } else { b']' };
        let mut at = space(bytes, start + 1);
        if bytes.get(at) == Some(&close) {
            return Ok(at + 1);
        }
        let mut index = 0;
        loop {
            let inner = if is_object {
                if bytes.get(at) != Some(&b'"') {
                    return fail("expected a key in quotes", at);
                }
                let (end, has_escapes) = string(bytes, at)?;
                let inner = if has_escapes && live != 0 {
                    let name = unescape(&text[at + 1..end - 1]);
                    self.descend(live, depth, |step| step.name == name)
                } else {
                    let name = &bytes[at + 1..end - 1];
                    self.descend(live, depth, |step| step.name.as_bytes() == name)
                };
                at = space(bytes, end);
                if bytes.get(at) != Some(&b':') {
                    return fail("expected `:`", at);
                }
                at = space(bytes, at + 1);
                inner
            } else {
                self.descend(live, depth, |step| step.index == Some(index))
            };
            at = space(bytes, self.value(at, depth + 1, inner)?);
            match bytes.get(at) {
                Some(b',') => at = space(bytes, at + 1),
                Some(&byte) if byte == close => return Ok(at + 1),
                _ if is_object => return fail("expected `,` or `}`", at),
                _ => return fail("expected `,` or `]`", at),
            }
            index += 1;
        }
    }

    /// The pointers among `live` whose next step `matches`.
    #[inline(always)]
    fn descend(&mut self, live: Live, depth: usize, matches: impl Fn(&Step) -> bool) -> Live {
        let mut inner = 0;
        for pointer in each(live) {
            if self.pointers[pointer].steps.get(depth).is_some_and(&matches) {
                // A repeated key replaces all that lay under the earlier one.
                self.found[pointer] = None;
                inner |= 1 << pointer;
            }
        }
        inner
    }
}

#[inline(always)]
fn each(mut live: Live) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        (live != 0).then(|| {
            let lowest = live.trailing_zeros();
            live &= live - 1;
            lowest as usize
        })
    })
}

fn fail<T>(problem: &'static str, at: usize) -> Result<T, Error> {
    Err(Error { problem, at })
}

#[inline(always)]
fn space(bytes: &[u8], mut at: usize) -> usize {
    // Most documents have none, which one comparison then settles.
    if bytes.get(at).is_some_and(|&byte| byte > b' ') {
        return at;
    }
    while matches!(bytes.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

#[inline(always)]
fn number(bytes: &[u8], mut at: usize) -> Result<usize, Error> {
    let digits =
        |start: usize| match bytes[start..].iter().take_while(|b| b.is_ascii_digit()).count() {
            0 => fail("expected a digit", start),
            count => Ok(start + count),
        };
    at += usize::from(bytes[at] == b'-');
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

/// Also tells whether the string has escapes.
#[inline(always)]
fn string(bytes: &[u8], start: usize) -> Result<(usize, bool), Error> {
    let (mut at, mut has_escapes) = (start + 1, false);
    loop {
        at = plain_run(bytes, at);
        match bytes.get(at) {
            Some(b'"') => return Ok((at + 1, has_escapes)),
            Some(b'\\') => match escape(bytes, at) {
                Some((_, end)) => (at, has_escapes) = (end, true),
                None => return fail("an invalid escape", at),
            },
            Some(_) => return fail("a control character in a string", at),
            None => return fail("a string with no end", start),
        }
    }
}

/// Skips to the first quote, backslash or control character, eight bytes at a time.
#[inline(always)]
fn plain_run(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Sets the top bit of the first byte below `limit`; those of later bytes mean nothing.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    while let Some(&chunk) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(chunk);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let stops = below(word, 0x20) | equal(b'"') | equal(b'\\');
        if stops != 0 {
            return at + stops.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|&&b| b >= 0x20 && b != b'"' && b != b'\\').count()
}

/// The character that the escape at `at` stands for. Half of a surrogate pair is invalid.
fn escape(bytes: &[u8], at: usize) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    let simple = match *bytes.get(at + 1)? {
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            let first = unit(at)?;
            if let Some(character) = char::from_u32(first) {
                return Some((character, at + 6));
            }
            let pair = [first as u16, unit(at + 6)? as u16];
            return Some((char::decode_utf16(pair).next()?.ok()?, at + 12));
        }
    };
    Some((simple, at + 2))
}

/// Decodes the inside of a string that has been checked.
pub(super) fn unescape(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = rest.find('\\')
        && let Some((character, end)) = escape(rest.as_bytes(), at)
    {
        text.push_str(&rest[..at]);
        text.push(character);
        rest = &rest[end..];
    }
    text + rest
}
