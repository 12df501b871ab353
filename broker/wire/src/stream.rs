//! A connection, with or without TLS, in halves that are used apart.

use tokio::net::{TcpStream, tcp};
use tokio_rustls::TlsStream;
use tokio_util::either::Either;

/// What reads a connection.
pub type ReadHalf = Either<tcp::OwnedReadHalf, tokio::io::ReadHalf<TlsStream<TcpStream>>>;
/// What writes to it. Under TLS, what is written may wait for a flush.
pub type WriteHalf = Either<tcp::OwnedWriteHalf, tokio::io::WriteHalf<TlsStream<TcpStream>>>;
/// The whole of it.
pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Takes a connection apart. It closes with the last half.
pub fn split(stream: Stream) -> (ReadHalf, WriteHalf) {
    match stream {
        Either::Left(plain) => {
            let (reader, writer) = plain.into_split();
            (Either::Left(reader), Either::Left(writer))
        }
        Either::Right(secure) => {
            let (reader, writer) = tokio::io::split(*secure);
            (Either::Right(reader), Either::Right(writer))
        }
    }
}

pub(crate) fn secure(stream: impl Into<TlsStream<TcpStream>>) -> Stream {
    Either::Right(Box::new(stream.into()))
}
