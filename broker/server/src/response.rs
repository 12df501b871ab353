//! A response on its way to the socket. Stored batches go from the page cache by `sendfile`.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::WriteHalf;
use weirlog_log::Handle;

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
    pub async fn send(self, socket: &mut WriteHalf<'_>) -> io::Result<()> {
        if let [frame] = &self.pieces[..] {
            return socket.write_all(frame).await;
        }
        let (mut buffer, mut ranges) = (Vec::new(), self.ranges.into_iter());
        for piece in self.pieces {
            buffer.extend_from_slice(&piece);
            let Some((file, mut range)) = ranges.next() else { break };
            if range.end - range.start >= SENDFILE_BYTES {
                socket.write_all(&buffer).await?;
                buffer.clear();
                send_file(socket, &file, &mut range).await?;
            }
            while !range.is_empty() {
                let (filled, len) =
                    (buffer.len(), (range.end - range.start).min(BUFFER_BYTES as u64));
                buffer.resize(filled + len as usize, 0);
                file.read(&mut buffer[filled..], range.start).map_err(io::Error::other)?;
                range.start += len;
                if buffer.len() >= BUFFER_BYTES {
                    socket.write_all(&buffer).await?;
                    buffer.clear();
                }
            }
        }
        socket.write_all(&buffer).await
    }
}

/// Sends the range and leaves it empty, if the file is a real one.
#[cfg(target_os = "linux")]
async fn send_file(
    socket: &WriteHalf<'_>,
    file: &Handle,
    range: &mut Range<u64>,
) -> io::Result<()> {
    let (socket, Some(file)) = (socket.as_ref(), file.descriptor()) else { return Ok(()) };
    while !range.is_empty() {
        let send = || {
            let len = (range.end - range.start) as usize;
            Ok(rustix::io::retry_on_intr(|| {
                rustix::fs::sendfile(socket, file, Some(&mut range.start), len)
            })?)
        };
        if socket.async_io(tokio::io::Interest::WRITABLE, send).await? == 0 {
            return Err(io::Error::other("a segment became shorter while it was being sent"));
        }
    }
    Ok(())
}

/// Leaves the range to be copied.
#[cfg(not(target_os = "linux"))]
async fn send_file(_: &WriteHalf<'_>, _: &Handle, _: &mut Range<u64>) -> io::Result<()> {
    Ok(())
}
