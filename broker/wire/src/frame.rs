//! Cuts a byte stream into length-prefixed frames. A length is checked before anything is
//! allocated for it, and a reader with no bytes waiting holds no buffer.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Poll, ready};
use std::{io, mem};

use bytes::{Buf, BufMut, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

/// The size of the length that opens a frame.
pub(crate) const PREFIX_BYTES: usize = 4;

/// How much one read may take of the frames that follow.
const READ_AHEAD_BYTES: usize = 64 << 10;
/// The same after a larger frame. The next is likely to be large too, and is best read into its place.
const PEEK_BYTES: usize = 1 << 10;
/// A body shares the bytes that came with it if it is at least this part of them, and else is copied.
const SHARING_PART: usize = 8;

thread_local! {
    static SPACE: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_AHEAD_BYTES].into());
}

/// Some readers zero all the space that they are offered, which would commit a whole frame at once.
const MAX_READ_BYTES: usize = 1 << 20;

/// Why no frame could be read. The stream is of no further use.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// The stream failed.
    #[error("the connection failed: {0}")]
    Io(#[from] io::Error),
    /// The peer speaks TLS.
    #[error(
        "the peer speaks TLS, but this connection is plaintext; use the same security protocol at both ends"
    )]
    Tls,
    /// The peer speaks HTTP.
    #[error("the peer speaks HTTP, but this connection is for the Kafka protocol; check the port")]
    Http,
    /// The length is below zero.
    #[error("a frame claims a length of {0} bytes; check that the peer speaks the Kafka protocol")]
    Negative(i32),
    /// The length is over the limit.
    #[error("a frame of {len} bytes is over the limit of {limit} bytes; send less at a time")]
    TooLarge {
        /// The length that the frame claims.
        len: usize,
        /// The most that this reader takes.
        limit: usize,
    },
    /// The stream ended inside a length.
    #[error("the connection closed after {received} of the 4 bytes of a frame's length")]
    TruncatedLength {
        /// How many bytes came.
        received: usize,
    },
    /// The stream ended inside a body.
    #[error("the connection closed after {received} of a frame's {len} bytes")]
    Truncated {
        /// How many bytes came.
        received: usize,
        /// The length that the frame claims.
        len: usize,
    },
    /// The allocator refused.
    #[error("there is no memory for a frame of {0} bytes")]
    OutOfMemory(usize),
}

/// Reads frames in two steps, so that memory can be set aside between a length and its body.
///
/// Either step may be cancelled and then called again, and no byte is lost.
#[derive(Debug)]
pub struct FrameReader<R> {
    reader: R,
    max_frame_bytes: usize,
    /// Bytes that were read and that no step has taken yet.
    ahead: Bytes,
    /// The size of their allocation.
    ahead_held_bytes: usize,
    was_large: bool,
    /// What has come of the current body.
    body: Vec<u8>,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    /// A reader that refuses any frame longer than `max_frame_bytes`.
    pub fn new(reader: R, max_frame_bytes: usize) -> Self {
        let (ahead, ahead_held_bytes, was_large, body) = Default::default();
        FrameReader { reader, max_frame_bytes, ahead, ahead_held_bytes, was_large, body }
    }

    /// The length of the next frame's body, or `None` if the stream ended between frames.
    pub async fn next_len(&mut self) -> Result<Option<usize>, FrameError> {
        loop {
            if let Some(&prefix) = self.ahead.first_chunk() {
                self.consume(PREFIX_BYTES);
                return self.check_len(prefix).map(Some);
            }
            if self.read_ahead().await? == 0 {
                return match self.ahead.len() {
                    0 => Ok(None),
                    received => Err(FrameError::TruncatedLength { received }),
                };
            }
        }
    }

    /// Changes the limit, for the frames whose lengths have yet to be read.
    pub fn set_max_frame_bytes(&mut self, max_frame_bytes: usize) {
        self.max_frame_bytes = max_frame_bytes;
    }

    /// The body whose length [`next_len`](Self::next_len) has just given.
    pub async fn body(&mut self, len: usize) -> Result<Bytes, FrameError> {
        self.was_large = len > READ_AHEAD_BYTES;
        let shareable = self.ahead_held_bytes / SHARING_PART..=self.ahead.len();
        if self.body.is_empty() && shareable.contains(&len) {
            let body = self.ahead.slice(..len);
            self.consume(len);
            return Ok(body);
        }
        self.fill(len, len).await?;
        Ok(mem::take(&mut self.body).into())
    }

    /// How much of the current body has come.
    pub fn received_bytes(&self) -> usize {
        self.body.len()
    }

    /// Reads the first `wanted` bytes of that body, which [`body`](Self::body) then goes on from.
    pub async fn fill(&mut self, len: usize, wanted: usize) -> Result<(), FrameError> {
        self.was_large = len > READ_AHEAD_BYTES;
        // This takes address space alone: a page is committed when a byte arrives in it.
        let missing = len.min(wanted.next_power_of_two()).saturating_sub(self.body.len());
        self.body.try_reserve_exact(missing).map_err(|_| FrameError::OutOfMemory(len))?;
        while self.body.len() < wanted {
            let missing = wanted - self.body.len();
            let progress = if !self.ahead.is_empty() {
                let count = missing.min(self.ahead.len());
                self.body.extend_from_slice(&self.ahead[..count]);
                self.consume(count);
                count
            } else if !self.was_large {
                self.read_ahead().await?
            } else {
                let mut space = (&mut self.body).limit(missing.min(MAX_READ_BYTES));
                self.reader.read_buf(&mut space).await?
            };
            if progress == 0 {
                return Err(FrameError::Truncated { received: self.body.len(), len });
            }
        }
        Ok(())
    }

    /// Reads once, through the thread's buffer, so that waiting for bytes holds none.
    async fn read_ahead(&mut self) -> io::Result<usize> {
        let most_bytes = if self.was_large { PEEK_BYTES } else { READ_AHEAD_BYTES };
        poll_fn(|context| {
            SPACE.with_borrow_mut(|space| {
                let mut space = ReadBuf::new(&mut space[..most_bytes]);
                ready!(Pin::new(&mut self.reader).poll_read(context, &mut space))?;
                self.ahead = [&self.ahead, space.filled()].concat().into();
                self.ahead_held_bytes = self.ahead.len();
                Poll::Ready(Ok(space.filled().len()))
            })
        })
        .await
    }

    fn consume(&mut self, count: usize) {
        self.ahead.advance(count);
        if self.ahead.is_empty() {
            self.ahead = Bytes::new();
        }
    }

    fn check_len(&self, prefix: [u8; PREFIX_BYTES]) -> Result<usize, FrameError> {
        let claimed = i32::from_be_bytes(prefix);
        let len = usize::try_from(claimed).map_err(|_| FrameError::Negative(claimed))?;
        if len <= self.max_frame_bytes {
            return Ok(len);
        }
        Err(match &prefix {
            // An alert or a handshake, then the protocol's major version.
            [0x15 | 0x16, 3, ..] => FrameError::Tls,
            b"GET " | b"HEAD" | b"POST" | b"PUT " | b"DELE" | b"CONN" | b"OPTI" | b"PATC"
            | b"PRI " | b"HTTP" => FrameError::Http,
            _ => FrameError::TooLarge { len, limit: self.max_frame_bytes },
        })
    }
}
