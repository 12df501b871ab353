//! Splits a file into lines as people save it: perhaps gzipped, in UTF-16, or with a BOM, CRLF, blank
//! lines or no final newline. What lies between the line ends is left as it is.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::read::MultiGzDecoder;

const MAX_LINE_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 256 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy)]
enum Wrapping {
    Gzip,
    Utf16(fn([u8; 2]) -> u16),
    /// Read as lines, this would be sent as rubbish.
    Foreign(&'static str),
}

/// Where one signature begins another, the longer comes first.
const SIGNATURES: &[(&[u8], Wrapping)] = &[
    (b"\x1f\x8b", Wrapping::Gzip),
    (b"\xff\xfe\0\0", Wrapping::Foreign("UTF-32")),
    (b"\0\0\xfe\xff", Wrapping::Foreign("UTF-32")),
    (b"\xff\xfe", Wrapping::Utf16(u16::from_le_bytes)),
    (b"\xfe\xff", Wrapping::Utf16(u16::from_be_bytes)),
    (b"{\0", Wrapping::Utf16(u16::from_le_bytes)),
    (b"\0{", Wrapping::Utf16(u16::from_be_bytes)),
    (b"PK\x03\x04", Wrapping::Foreign("a zip archive")),
    (b"\x28\xb5\x2f\xfd", Wrapping::Foreign("compressed with zstd")),
    (b"\xfd7zXZ\0", Wrapping::Foreign("compressed with xz")),
    (b"BZh91AY&SY", Wrapping::Foreign("compressed with bzip2")),
];

/// Recognises a source by its first bytes, and gives it back whole. It reads no more than it must,
/// since the source may be someone typing.
fn sniff(mut source: Box<dyn Read>) -> io::Result<(Option<Wrapping>, Box<dyn Read>)> {
    let mut head = Vec::new();
    let could_grow = |head: &[u8]| {
        SIGNATURES
            .iter()
            .any(|(signature, _)| signature.len() > head.len() && signature.starts_with(head))
    };
    while could_grow(&head) && source.by_ref().take(1).read_to_end(&mut head)? > 0 {}
    let found = SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature));
    Ok((found.map(|(_, wrapping)| *wrapping), Box::new(Cursor::new(head).chain(source))))
}

/// The lines of a source that are not blank.
pub struct Lines {
    source: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    number: u64,
}

impl Lines {
    pub fn new(source: Box<dyn Read>) -> io::Result<Lines> {
        let (mut wrapping, mut source) = sniff(source)?;
        if let Some(Wrapping::Gzip) = wrapping {
            (wrapping, source) = sniff(Box::new(MultiGzDecoder::new(source))).map_err(bad_gzip)?;
            source = Box::new(Gunzipped(source));
        }
        let foreign =
            |what| io::Error::other(format!("it is {what}; give UTF-8 text, plain or gzipped"));
        let source = match wrapping {
            None => source,
            Some(Wrapping::Utf16(unit)) => Box::new(Utf16 { source: BufReader::new(source), unit }),
            Some(Wrapping::Gzip) => return Err(foreign("gzipped twice")),
            Some(Wrapping::Foreign(what)) => return Err(foreign(what)),
        };
        Ok(Lines {
            source: BufReader::with_capacity(BUFFER_BYTES, source),
            line: Vec::new(),
            number: 0,
        })
    }

    /// The number of the line that was read last, or failed to be.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether [`Lines::next_line`] would return without reading from the source.
    pub fn has_line_ready(&self) -> bool {
        let buffer = self.source.buffer();
        buffer.strip_prefix(BOM).unwrap_or(buffer).trim_ascii_start().contains(&b'\n')
    }

    /// The next line and its number.
    pub fn next_line(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        loop {
            self.line.clear();
            self.number += 1;
            let mut bounded = self.source.by_ref().take(MAX_LINE_BYTES as u64 + 1);
            if bounded.read_until(b'\n', &mut self.line)? == 0 {
                return Ok(None);
            }
            let ended = self.line.pop_if(|last| *last == b'\n').is_some();
            if self.number == 1 && !ended && self.line.trim_ascii_end().contains(&b'\r') {
                return Err(io::Error::other("its lines end in CR alone; save it with LF or CRLF"));
            }
            if self.line.len() > MAX_LINE_BYTES {
                return Err(io::Error::other(format!(
                    "the line is over the limit of {MAX_LINE_BYTES} bytes"
                )));
            }
            self.line.pop_if(|last| *last == b'\r');
            // Files that were joined end to end have a BOM at each seam.
            let start = if self.line.starts_with(BOM) { BOM.len() } else { 0 };
            if !self.line[start..].trim_ascii().is_empty() {
                return Ok(Some((self.number, &self.line[start..])));
            }
        }
    }
}

fn bad_gzip(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("the gzip data is damaged or cut short ({cause})"))
}

/// Says of the decoder's errors that they are about gzip, which their own text does not.
struct Gunzipped(Box<dyn Read>);

impl Read for Gunzipped {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(bad_gzip)
    }
}

/// Turns UTF-16 into UTF-8. It is read only through a buffer that has room for any character.
struct Utf16 {
    source: BufReader<Box<dyn Read>>,
    unit: fn([u8; 2]) -> u16,
}

impl Utf16 {
    fn next_unit(&mut self) -> io::Result<u16> {
        let mut pair = [0; 2];
        self.source.read_exact(&mut pair).map_err(|cause| {
            io::Error::new(
                cause.kind(),
                format!("the UTF-16 text ends within a character ({cause})"),
            )
        })?;
        Ok((self.unit)(pair))
    }

    fn next_char(&mut self) -> io::Result<char> {
        let first = self.next_unit()?;
        let second = if (0xd800..0xdc00).contains(&first) { Some(self.next_unit()?) } else { None };
        let decoded =
            char::decode_utf16([first].into_iter().chain(second)).next().and_then(Result::ok);
        decoded.ok_or_else(|| io::Error::other("the UTF-16 text has half of a surrogate pair"))
    }
}

impl Read for Utf16 {
    /// Stops at each line's end, so that an error is met while its own line is being read.
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while out.len() - filled >= char::MAX_LEN_UTF8
            && !out[..filled].ends_with(b"\n")
            && !self.source.fill_buf()?.is_empty()
        {
            filled += self.next_char()?.encode_utf8(&mut out[filled..]).len();
        }
        Ok(filled)
    }
}
