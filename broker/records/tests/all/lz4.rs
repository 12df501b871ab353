//! Every form of LZ4 frame that a client may write, against the library's own reader of frames.

use std::io::{Read, Write};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;
use weirlog_records::{BatchError, Codec};

use crate::{Owned, build, read, sample, with_payload};

fn frame(records: &[Owned], size: BlockSize, options: u8) -> Vec<u8> {
    let plain = build(records, Codec::None);
    let info = FrameInfo::new()
        .block_size(size)
        .block_checksums(options & 1 != 0)
        .content_checksum(options & 2 != 0)
        .content_size((options & 4 != 0).then_some(plain.payload().len() as u64));
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain.payload()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn blocks_that_shrink_much_or_not_at_all_are_read_under_every_option() {
    let noise = (0..80_000u32).map(|n| XxHash32::oneshot(n, &[]) as u8);
    let mut records = sample();
    records[0].value = Some(noise.collect());
    records[2].value = Some(vec![0; 300_000]);
    let size_bytes = build(&records, Codec::None).payload().len();
    for size in [BlockSize::Max64KB, BlockSize::Max256KB, BlockSize::Max1MB, BlockSize::Max4MB] {
        for options in 0..8 {
            let bytes = with_payload(Codec::Lz4, &frame(&records, size, options));
            assert_eq!(read(&bytes, size_bytes).as_ref(), Ok(&records));
            for limit_bytes in [1000, size_bytes - 1] {
                let refusal = BatchError::DecompressedTooLarge { limit_bytes };
                assert_eq!(read(&bytes, limit_bytes), Err(refusal));
            }
        }
    }
}

#[test]
fn no_changed_frame_is_taken_that_the_library_would_refuse() {
    for options in 0..8 {
        let sound = frame(&sample(), BlockSize::Max64KB, options);
        for bit in 0..sound.len() * 8 {
            let mut changed = sound.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            let ours = read(&with_payload(Codec::Lz4, &changed), 1 << 20);
            if ours.is_ok() {
                let mut plain = Vec::new();
                let outcome = FrameDecoder::new(&changed[..]).read_to_end(&mut plain);
                assert!(outcome.is_ok(), "options {options}, bit {bit}: {outcome:?}");
                assert_eq!(read(&with_payload(Codec::None, &plain), 1 << 20), ours);
            }
        }
    }
}

#[test]
fn an_empty_block_is_refused_whether_stored_or_compressed() {
    let sound = frame(&sample(), BlockSize::Max64KB, 0);
    let (descriptor, blocks) = sound.split_at(7);
    for empty in [&[0, 0, 0, 0x80][..], &[1, 0, 0, 0, 0]] {
        let bytes = with_payload(Codec::Lz4, &[descriptor, empty, blocks].concat());
        let refusal = read(&bytes, 1 << 20).unwrap_err().to_string();
        assert!(refusal.contains("a block is empty"), "{refusal}");
    }
}
