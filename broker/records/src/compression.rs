//! Kafka's compression codecs. Decompression stops at a limit, whatever the input claims.

use std::fmt;
use std::io::{self, Read, Write};

use crate::{BatchError, lz4};

/// Java's snappy library starts with this, then frames its blocks. Other clients send one raw block.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
/// A streaming encoder at zstd's highest level asks for a window of this size, and no client for more.
/// The decoder touches only as much of it as it writes.
const ZSTD_WINDOW_LOG_MAX: u32 = 27;

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the codecs' names")]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl TryFrom<u8> for Codec {
    type Error = BatchError;

    fn try_from(number: u8) -> Result<Codec, BatchError> {
        Codec::ALL.get(usize::from(number)).copied().ok_or(BatchError::UnknownCodec(number))
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["none", "gzip", "snappy", "lz4", "zstd"][*self as usize])
    }
}

impl Codec {
    /// Every codec, by its number.
    pub const ALL: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

    /// Whether it takes about as long as a write to a file does.
    pub fn is_quick(self) -> bool {
        matches!(self, Codec::None | Codec::Snappy | Codec::Lz4)
    }

    pub(crate) fn decompress<'a>(
        self,
        input: &'a [u8],
        out: &'a mut Vec<u8>,
        limit_bytes: usize,
    ) -> Result<&'a [u8], BatchError> {
        out.clear();
        let fits = match self {
            Codec::None => return Ok(input),
            Codec::Gzip => {
                read_within(flate2::bufread::MultiGzDecoder::new(input), out, limit_bytes)
            }
            Codec::Snappy => unsnap(input, out, limit_bytes),
            Codec::Lz4 => lz4::decompress(input, out, limit_bytes),
            Codec::Zstd => zstd::Decoder::with_buffer(input).and_then(|mut decoder| {
                decoder.window_log_max(ZSTD_WINDOW_LOG_MAX)?;
                read_within(decoder, out, limit_bytes)
            }),
        };
        match fits {
            Ok(true) => Ok(out),
            Ok(false) => Err(BatchError::DecompressedTooLarge { limit_bytes }),
            Err(cause) => Err(BatchError::Decompression { codec: self, cause: cause.to_string() }),
        }
    }

    pub(crate) fn compress(self, input: Vec<u8>) -> Vec<u8> {
        let compressed = match self {
            Codec::None => return input,
            Codec::Gzip => gzip(&input),
            Codec::Snappy => snap(&input),
            Codec::Lz4 => lz4::compress(&input),
            Codec::Zstd => zstd::bulk::compress(&input, zstd::DEFAULT_COMPRESSION_LEVEL),
        };
        compressed.expect("compressing from memory to memory cannot fail")
    }
}

/// Reads everything, and says whether it was within the limit.
fn read_within(reader: impl Read, out: &mut Vec<u8>, limit_bytes: usize) -> io::Result<bool> {
    reader.take((limit_bytes as u64).saturating_add(1)).read_to_end(out)?;
    Ok(out.len() <= limit_bytes)
}

fn unsnap(input: &[u8], out: &mut Vec<u8>, limit_bytes: usize) -> io::Result<bool> {
    let mut block = |block: &[u8]| {
        let (start, len) = (out.len(), snap::raw::decompress_len(block)?);
        if len > limit_bytes - start {
            return Ok(false);
        }
        out.resize(start + len, 0);
        snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
        Ok(true)
    };
    if !input.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]) {
        return block(input);
    }
    let cut_short = || io::Error::other("a block is cut short");
    let mut rest = input.get(XERIAL_HEADER.len()..).ok_or_else(cut_short)?;
    while !rest.is_empty() {
        let (len, after) = rest.split_first_chunk().ok_or_else(cut_short)?;
        rest = after;
        if !block(rest.split_off(..u32::from_be_bytes(*len) as usize).ok_or_else(cut_short)?)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn gzip(input: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(input)?;
    encoder.finish()
}

fn snap(input: &[u8]) -> io::Result<Vec<u8>> {
    let (mut out, mut encoder) = (XERIAL_HEADER.to_vec(), snap::raw::Encoder::new());
    for chunk in input.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(chunk)?;
        out.extend((block.len() as u32).to_be_bytes());
        out.extend(block);
    }
    Ok(out)
}
