//! LZ4 frames. Only what every consumer can read is taken: one finished frame of independent blocks.
//!
//! The library's own reader of frames clears a buffer of the largest block that a frame allows, which
//! for some clients is 4 MiB a batch. So frames are walked here, and the library is given the blocks.

use std::io::{self, Write};

use lz4_flex::block::{DecompressError, decompress_into};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

const MAGIC: u32 = 0x184d_2204;
/// The flags of version 1 with independent blocks and no dictionary. Only the next three may vary.
const FIXED_FLAGS: u8 = 0x60;
const BLOCK_CHECKSUMS_BIT: u8 = 0x10;
const CONTENT_SIZE_BIT: u8 = 0x08;
const CONTENT_CHECKSUM_BIT: u8 = 0x04;
const UNCOMPRESSED_BIT: u32 = 1 << 31;
/// A block does not say how large it becomes. It is first given room for this multiple of its size.
const LIKELY_RATIO: usize = 4;

pub(crate) fn compress(input: &[u8]) -> io::Result<Vec<u8>> {
    let info = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(input)?;
    Ok(encoder.finish()?)
}

/// Fills `out`, which is empty, and says whether that was within the limit.
pub(crate) fn decompress(
    mut input: &[u8],
    out: &mut Vec<u8>,
    limit_bytes: usize,
) -> io::Result<bool> {
    let frame = Descriptor::take(&mut input)?;
    loop {
        let word = u32::from_le_bytes(take(&mut input)?);
        if word == 0 {
            break;
        }
        let len = (word & !UNCOMPRESSED_BIT) as usize;
        require(len <= frame.block_max_bytes, "a block is larger than its frame allows")?;
        let block = input.split_off(..len).ok_or_else(cut_short)?;
        if frame.flags & BLOCK_CHECKSUMS_BIT != 0 {
            check_sum(block, &mut input)?;
        }
        let (start, room) = (out.len(), frame.block_max_bytes.min(limit_bytes - out.len()));
        if word & UNCOMPRESSED_BIT != 0 && len <= room {
            out.extend_from_slice(block);
        } else if word & UNCOMPRESSED_BIT != 0 || !expand(block, out, room)? {
            require(room < frame.block_max_bytes, "a block is larger than its frame allows")?;
            return Ok(false);
        }
        // Some consumers would take it for the end of the frame.
        require(out.len() > start, "a block is empty")?;
    }
    if frame.flags & CONTENT_CHECKSUM_BIT != 0 {
        check_sum(out, &mut input)?;
    }
    let is_as_stated = frame.content_bytes.is_none_or(|stated| stated == out.len() as u64);
    require(is_as_stated, "the frame states another size")?;
    // Some consumers would read a second frame, and so see records that no plugin saw.
    require(input.is_empty(), "the frame does not end where the batch does")?;
    Ok(true)
}

/// What opens a frame.
struct Descriptor {
    flags: u8,
    block_max_bytes: usize,
    content_bytes: Option<u64>,
}

impl Descriptor {
    fn take(input: &mut &[u8]) -> io::Result<Descriptor> {
        let (magic, covered) = (u32::from_le_bytes(take(input)?), *input);
        let [flags, size_code] = take(input)?;
        let fixed = flags & !(BLOCK_CHECKSUMS_BIT | CONTENT_SIZE_BIT | CONTENT_CHECKSUM_BIT);
        let is_readable = (magic, fixed) == (MAGIC, FIXED_FLAGS);
        require(is_readable, "it is not a frame of independent blocks")?;
        require(matches!(size_code, 0x40 | 0x50 | 0x60 | 0x70), "its size of block is unknown")?;
        let content_bytes = (flags & CONTENT_SIZE_BIT != 0).then(|| take(input)).transpose()?;
        let sum = XxHash32::oneshot(0, &covered[..covered.len() - input.len()]);
        require(take(input)? == [(sum >> 8) as u8], "the checksum of its header is wrong")?;
        Ok(Descriptor {
            flags,
            block_max_bytes: 256 << (2 * (size_code >> 4)),
            content_bytes: content_bytes.map(u64::from_le_bytes),
        })
    }
}

/// Adds a compressed block to `out`, and says whether there was room.
fn expand(block: &[u8], out: &mut Vec<u8>, most_bytes: usize) -> io::Result<bool> {
    let (start, mut room) = (out.len(), block.len());
    loop {
        room = most_bytes.min(room * LIKELY_RATIO);
        out.resize(start + room, 0);
        match decompress_into(block, &mut out[start..]) {
            Ok(len) => {
                out.truncate(start + len);
                return Ok(true);
            }
            Err(DecompressError::OutputTooSmall { .. }) if room < most_bytes => {}
            Err(DecompressError::OutputTooSmall { .. }) => return Ok(false),
            Err(error) => return Err(io::Error::other(error)),
        }
    }
}

fn check_sum(covered: &[u8], input: &mut &[u8]) -> io::Result<()> {
    require(take(input)? == XxHash32::oneshot(0, covered).to_le_bytes(), "a checksum is wrong")
}

fn take<const N: usize>(input: &mut &[u8]) -> io::Result<[u8; N]> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(cut_short)?;
    *input = rest;
    Ok(*bytes)
}

fn cut_short() -> io::Error {
    io::Error::other("the frame is cut short")
}

fn require(holds: bool, otherwise: &'static str) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(otherwise)) }
}
