//! A response on its way to the socket. Stored batches go from the page cache by `sendfile`, or
//! under TLS through a buffer.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::OwnedWriteHalf;
use weirlog_log::Handle;
use weirlog_wire::stream::WriteHalf;

/// A range smaller than this is copied in with its neighbours, which saves more than it costs.
const SENDFILE_BYTES: u64 = 16 << 10;
const BUFFER_BYTES: usize = 256 << 10;

/// One frame: pieces, with a range of a file between each two. With no piece it is no response at all.
#[derive(Debug, Default)]
pub(crate) struct Response {
    pub pieces: Vec<Bytes>,
    pub ranges: Vec<(Handle, Range<u64>)>,
}

impl From<Bytes> for Response {
    fn from(frame: Bytes) -> Response {
        Response { pieces: vec![frame], ranges: Vec::new() }
    }
}

impl Response {
    pub fn size_bytes(&self) -> u64 {
        let pieces = self.pieces.iter().map(|piece| piece.len() as u64);
        pieces.chain(self.ranges.iter().map(|(_, range)| range.end - range.start)).sum()
    }
}

/// A socket, and the bytes that wait for it. It holds no buffer once it is flushed.
pub(crate) struct Outgoing {
    socket: WriteHalf,
    buffer: Vec<u8>,
}

impl Outgoing {
    pub fn new(socket: WriteHalf) -> Outgoing {
        Outgoing { socket, buffer: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// Sends a response, but for an end that waits for [`Outgoing::flush`].
    pub async fn add(&mut self, response: Response) -> io::Result<()> {
        let lens = response.ranges.iter().map(|(_, range)| range.end - range.start);
        let copied_bytes = lens.filter(|len| *len < SENDFILE_BYTES).sum::<u64>() as usize;
        let piece_bytes = response.pieces.iter().map(Bytes::len).sum::<usize>();
        self.buffer.reserve(BUFFER_BYTES.min(piece_bytes + copied_bytes));
        let mut ranges = response.ranges.into_iter();
        for piece in response.pieces {
            if self.buffer.len() + piece.len() > BUFFER_BYTES {
                self.flush().await?;
                self.send(&piece).await?;
            } else {
                self.buffer.extend_from_slice(&piece);
            }
            if let Some((file, range)) = ranges.next() {
                // Boxed, so that a response with no range stays small.
                Box::pin(self.add_range(&file, range)).await?;
            }
        }
        Ok(())
    }

    async fn add_range(&mut self, file: &Handle, mut range: Range<u64>) -> io::Result<()> {
        if let (WriteHalf::Left(socket), SENDFILE_BYTES..) = (&self.socket, range.end - range.start)
        {
            send_file(socket, &mut self.buffer, file, &mut range).await?;
        }
        while !range.is_empty() {
            let (filled, len) =
                (self.buffer.len(), (range.end - range.start).min(BUFFER_BYTES as u64));
            self.buffer.resize(filled + len as usize, 0);
            file.read(&mut self.buffer[filled..], range.start).map_err(io::Error::other)?;
            range.start += len;
            if self.buffer.len() >= BUFFER_BYTES {
                self.flush().await?;
            }
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        self.send(&buffer).await
    }

    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.write_all(bytes).await?;
        self.socket.flush().await
    }
}

/// Sends what comes `before` and then the range, and leaves both empty, if the file is a real one.
#[cfg(target_os = "linux")]
async fn send_file(
    socket: &OwnedWriteHalf,
    before: &mut Vec<u8>,
    file: &Handle,
    range: &mut Range<u64>,
) -> io::Result<()> {
    use rustix::net::SendFlags;
    use tokio::io::Interest;

    let (socket, Some(file)) = (socket.as_ref(), file.descriptor()) else { return Ok(()) };
    while !before.is_empty() {
        // It shares a packet with the start of the range.
        let send = || Ok(rustix::net::send(socket, before, SendFlags::MORE | SendFlags::NOSIGNAL)?);
        let sent = socket.async_io(Interest::WRITABLE, send).await?;
        before.drain(..sent);
    }
    while !range.is_empty() {
        let send = || {
            let len = (range.end - range.start) as usize;
            Ok(rustix::io::retry_on_intr(|| {
                rustix::fs::sendfile(socket, file, Some(&mut range.start), len)
            })?)
        };
        if socket.async_io(Interest::WRITABLE, send).await? == 0 {
            return Err(io::Error::other("a segment became shorter while it was being sent"));
        }
    }
    Ok(())
}

/// Leaves the range to be copied.
#[cfg(not(target_os = "linux"))]
async fn send_file(
    _: &OwnedWriteHalf,
    _: &mut Vec<u8>,
    _: &Handle,
    _: &mut Range<u64>,
) -> io::Result<()> {
    Ok(())
}
