//! The frames of a connection. Neither end is quiet for long, so silence means that the other is gone.
//!
//! Big-endian: the payload's size (u32), the tag (u8), the kind (u16), the call's id (u64), the payload.

use std::io::IoSlice;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::mpsc;
use tokio::time::timeout;
use weirlog_records::NodeId;

use super::MAX_PAYLOAD_BYTES;
use super::error::Cause;
use super::hello::{HELLO_BYTES, Hello, Identity, MAGIC, MISMATCH};
use crate::stream::{ReadHalf, Stream, WriteHalf};

const HEADER_BYTES: usize = 15;
const BUFFER_BYTES: usize = 16 << 10;
const ALIVE_EVERY: Duration = Duration::from_secs(1);
pub(super) const MAX_SILENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tag {
    /// Its payload is the sender's cluster id, once that is known.
    Alive = 0,
    Call = 1,
    Cancel = 2,
    Answer = 3,
    /// Its payload is text.
    Failure = 4,
}

#[derive(Clone)]
pub(super) struct Frame<P = Bytes> {
    pub(super) tag: Tag,
    pub(super) kind: u16,
    pub(super) id: u64,
    pub(super) payload: P,
}

/// A frame whose payload is in pieces.
pub(super) type Outgoing = Frame<Vec<Bytes>>;

impl Outgoing {
    pub(super) fn new(tag: Tag, id: u64, payload: Vec<Bytes>) -> Outgoing {
        Frame { tag, kind: 0, id, payload }
    }
}

impl AsRef<Outgoing> for Outgoing {
    fn as_ref(&self) -> &Outgoing {
        self
    }
}

pub(super) fn split(stream: Stream) -> (Reader, Writer) {
    let (read, write) = crate::stream::split(stream);
    (
        Reader(BufReader::with_capacity(BUFFER_BYTES, read)),
        Writer(BufWriter::with_capacity(BUFFER_BYTES, write)),
    )
}

pub(super) struct Reader(BufReader<ReadHalf>);

impl Reader {
    pub(super) async fn hello(&mut self) -> Result<Hello, Cause> {
        let magic = self.take(MAGIC.len()).await?;
        if magic == MISMATCH[..] {
            return Err(Cause::other_secret());
        }
        if magic != MAGIC[..] {
            return Err(Cause::Foreign(format!(
                "the other end is not a Weirlog cluster port: it began with {magic:?}; check the address"
            )));
        }
        Ok(Hello::decode(self.take(HELLO_BYTES).await?))
    }

    /// The next frame. A cluster id that it carries is noted in `peer`.
    pub(super) async fn frame(&mut self, peer: &mut Hello) -> Result<Frame, Cause> {
        let mut header = self.take(HEADER_BYTES).await?;
        let (len, tag) = (header.get_u32() as usize, header.get_u8());
        let tag = [Tag::Alive, Tag::Call, Tag::Cancel, Tag::Answer, Tag::Failure]
            .into_iter()
            .find(|&known| known as u8 == tag)
            .ok_or_else(|| Cause::Broken(format!("a frame has the unknown tag {tag}")))?;
        if len > MAX_PAYLOAD_BYTES {
            return Err(Cause::TooLarge(len));
        }
        let payload = self.take(len).await?;
        if tag == Tag::Alive {
            peer.cluster_id = peer.cluster_id.or(payload[..].try_into().ok());
        }
        Ok(Frame { tag, kind: header.get_u16(), id: header.get_u64(), payload })
    }

    async fn take(&mut self, len: usize) -> Result<Bytes, Cause> {
        // No page of this is touched until bytes arrive for it.
        let mut bytes = Vec::with_capacity(len).limit(len);
        while bytes.has_remaining_mut() {
            let read = timeout(MAX_SILENCE, self.0.read_buf(&mut bytes)).await;
            if read.map_err(|_| Cause::Silent(MAX_SILENCE))?? == 0 {
                return Err(Cause::closed());
            }
        }
        Ok(bytes.into_inner().into())
    }
}

pub(super) struct Writer(BufWriter<WriteHalf>);

impl Writer {
    pub(super) async fn hello(&mut self, me: &Identity, to: NodeId) -> Result<(), Cause> {
        self.0.write_all(&me.hello(to)).await?;
        Ok(self.0.flush().await?)
    }

    /// Writes what is queued, until the connection fails or the queue closes.
    pub(super) async fn run(
        mut self,
        me: &Identity,
        queue: &mut mpsc::Receiver<impl AsRef<Outgoing>>,
    ) -> Result<(), Cause> {
        let mut has_told_cluster = false;
        loop {
            let next = timeout(ALIVE_EVERY, queue.recv()).await;
            // The id goes ahead of every frame that was made in the knowledge of it.
            let untold = me.cluster_id.get().filter(|_| !has_told_cluster);
            if untold.is_some() || next.is_err() {
                let id = untold.map(|id| Bytes::copy_from_slice(id)).unwrap_or_default();
                self.frame(&Frame::new(Tag::Alive, 0, vec![id])).await?;
                has_told_cluster |= untold.is_some();
            }
            match next {
                Ok(Some(frame)) => self.frame(frame.as_ref()).await?,
                Ok(None) => return Ok(()),
                Err(_) => {}
            }
            if queue.is_empty() {
                self.0.flush().await?;
            }
        }
    }

    async fn frame(&mut self, frame: &Outgoing) -> Result<(), Cause> {
        let mut header = [0; HEADER_BYTES];
        let mut rest = &mut header[..];
        rest.put_u32(frame.payload.iter().map(Bytes::len).sum::<usize>() as u32);
        rest.put_u8(frame.tag as u8);
        rest.put_u16(frame.kind);
        rest.put_u64(frame.id);
        let pieces = [&header[..]].into_iter().chain(frame.payload.iter().map(|piece| &piece[..]));
        let mut pieces = &mut pieces.map(IoSlice::new).collect::<Vec<_>>()[..];
        while !pieces.is_empty() {
            match self.0.write_vectored(pieces).await? {
                0 => return Err(Cause::closed()),
                written => IoSlice::advance_slices(&mut pieces, written),
            }
        }
        Ok(())
    }
}
