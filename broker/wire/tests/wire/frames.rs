//! Cutting a stream into frames.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use proptest::prelude::*;
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use weirlog_wire::{FrameError, FrameReader};

const LIMIT: usize = 1 << 20;

/// A stream that gives at most `step` bytes a read, and notes where it put them.
struct Source {
    rest: Bytes,
    step: usize,
    reads: Vec<std::ops::Range<*const u8>>,
}

impl Source {
    fn new(bytes: impl Into<Bytes>, step: usize) -> Source {
        Source { rest: bytes.into(), step, reads: Vec::new() }
    }
}

impl AsyncRead for Source {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let count = self.step.min(self.rest.len()).min(out.remaining());
        out.put_slice(&self.rest.split_to(count));
        self.reads.push(out.filled().as_ptr_range());
        Poll::Ready(Ok(()))
    }
}

fn poll_once<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

fn framed(bodies: &[Vec<u8>]) -> Vec<u8> {
    bodies.iter().flat_map(|body| [&(body.len() as u32).to_be_bytes()[..], body].concat()).collect()
}

fn read_all(source: &mut Source) -> Result<Vec<Bytes>, FrameError> {
    let mut reader = FrameReader::new(source, LIMIT);
    let mut bodies = Vec::new();
    while let Some(len) = poll_once(reader.next_len()).unwrap()? {
        bodies.push(poll_once(reader.body(len)).unwrap()?);
    }
    Ok(bodies)
}

fn refusal(stream: &[u8]) -> String {
    read_all(&mut Source::new(stream.to_vec(), usize::MAX)).unwrap_err().to_string()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..Default::default() })]

    #[test]
    fn frames_arrive_whole_however_the_stream_is_cut(
        lens in prop::collection::vec(prop_oneof![0..9usize, 16_370..16_400usize, 0..50_000usize, 65_530..70_000usize], 0..5),
        step in prop_oneof![1..9usize, 9..70_000usize],
    ) {
        let bodies: Vec<Vec<u8>> = lens.iter().map(|&len| (0..len).map(|at| (at % 251) as u8).collect()).collect();
        prop_assert_eq!(read_all(&mut Source::new(framed(&bodies), step)).unwrap(), bodies);
    }
}

#[test]
fn a_hundred_small_frames_take_one_read() {
    let mut source = Source::new(framed(&vec![vec![7; 100]; 100]), usize::MAX);
    assert_eq!(read_all(&mut source).unwrap().len(), 100);
    assert_eq!(source.reads.len(), 2, "one for the frames, and one that finds the end");
}

#[test]
fn a_large_frame_is_read_into_its_final_place() {
    let mut source = Source::new(framed(&[vec![7; LIMIT]]), usize::MAX);
    let body = read_all(&mut source).unwrap().remove(0);
    let read = &source.reads[1];
    assert_eq!(read.end, body.as_ptr_range().end);
    assert!(read.end.addr() - read.start.addr() > LIMIT * 9 / 10);
}

#[test]
fn a_small_frame_does_not_keep_a_large_neighbour_in_memory() {
    let mut source = Source::new(framed(&[vec![7; 30_000], vec![8; 10], vec![9; 30_000]]), LIMIT);
    let [first, small, last] = read_all(&mut source).unwrap().try_into().unwrap();
    assert_eq!(last.as_ptr().addr() - first.as_ptr().addr(), 30_018, "these two share one read");
    assert!(small.is_unique());
}

#[test]
fn a_cancelled_step_loses_no_bytes() {
    let (mut writer, reader) = tokio::io::duplex(64);
    let mut reader = FrameReader::new(reader, LIMIT);
    poll_once(writer.write_all(&[0, 0])).unwrap().unwrap();
    assert!(poll_once(reader.next_len()).is_none());
    poll_once(writer.write_all(b"\0\x04ab")).unwrap().unwrap();
    assert_eq!(poll_once(reader.next_len()).unwrap().unwrap(), Some(4));
    assert!(poll_once(reader.body(4)).is_none());
    poll_once(writer.write_all(b"cd")).unwrap().unwrap();
    assert_eq!(poll_once(reader.body(4)).unwrap().unwrap(), "abcd");
}

#[test]
fn a_truncated_frame_says_how_much_came() {
    assert!(refusal(b"\0\0").contains("after 2 of the 4 bytes"));
    assert!(refusal(b"\0\0\0\x09abc").contains("after 3 of a frame's 9 bytes"));
    assert!(refusal(b"\0\x10\0\0abc").contains("after 3 of a frame's 1048576 bytes"));
}

#[test]
fn a_negative_or_oversized_length_is_refused() {
    assert!(refusal(b"\xff\xff\xff\xfe").contains("-2 bytes"));
    assert!(refusal(b"\0\x10\0\x01").contains("1048577 bytes is over the limit of 1048576"));
}

#[test]
fn tls_and_http_are_named() {
    assert!(refusal(b"\x16\x03\x01\x02\x00").contains("TLS"));
    assert!(refusal(b"GET / HTTP/1.1\r\n").contains("HTTP"));
}
