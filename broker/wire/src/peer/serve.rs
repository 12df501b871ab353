//! The answering end. Every handler belongs to its connection, and every connection to the listener.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use weirlog_records::NodeId;

use super::error::Cause;
use super::hello::{Hello, Identity, MISMATCH};
use super::stream::{self, Frame, MAX_SILENCE, Outgoing, Reader, Tag, Writer};
use super::{MAX_CALLS, MAX_PAYLOAD_BYTES};
use crate::stream::Stream;

const MAX_CONNECTIONS: usize = 4096;
/// When this many connections have yet to say who they are, the oldest goes, so strangers cannot fill the port.
const MAX_GREETINGS: usize = 1024;
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;

/// Twice what a caller has under way, since a handler's task outlives its answer by a moment.
const MAX_HANDLERS: usize = 2 * MAX_CALLS;

const QUEUED_ANSWERS: usize = 64;

/// An accept fails for want of file descriptors, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Handler =
    Arc<dyn Fn(NodeId, u16, Bytes) -> BoxFuture<'static, Result<Vec<Bytes>, String>> + Send + Sync>;

pub(super) async fn accept(
    me: &Identity,
    listener: TcpListener,
    handler: Handler,
    refused: impl Fn(IpAddr, &str),
) {
    let (mut connections, mut greetings) = (JoinSet::new(), JoinSet::new());
    let mut latest = VecDeque::<AbortHandle>::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            Some(greeted) = greetings.join_next() => match greeted {
                Ok((_, Ok(greeted))) => drop(connections.spawn(converse(me.clone(), greeted, handler.clone()))),
                Ok((from, Err(Cause::Foreign(why)))) => refused(SocketAddr::ip(&from), &why),
                Ok((from, Err(cause))) => tracing::debug!("refused the cluster connection from {from}: {cause}"),
                Err(_) => {}
            },
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((socket, from)) => {
                    // A handle keeps its task's memory.
                    latest.retain(|greeting| !greeting.is_finished());
                    if latest.len() == MAX_GREETINGS {
                        latest.pop_front().iter().for_each(AbortHandle::abort);
                    }
                    let greeting = timeout(MAX_SILENCE, greet(me.clone(), socket));
                    latest.push_back(greetings.spawn(async move {
                        (from, greeting.await.unwrap_or(Err(Cause::Silent(MAX_SILENCE))))
                    }));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection on the cluster port: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
}

async fn greet(me: Identity, mut socket: TcpStream) -> Result<(Reader, Writer, Hello), Cause> {
    socket.set_nodelay(true)?;
    let mut first = [0];
    socket.peek(&mut first).await?;
    let stream = match (&me.keys, first == [TLS_HANDSHAKE]) {
        (Some(keys), true) => keys.accept(socket).await?,
        (None, false) => Stream::Left(socket),
        _ => {
            socket.write_all(MISMATCH).await?;
            socket.shutdown().await?;
            // Closing with bytes unread would reset the connection, and lose that word.
            tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
            return Err(Cause::other_secret());
        }
    };
    let (mut reader, mut writer) = stream::split(stream);
    let peer = reader.hello().await?;
    // Even a stranger is answered, so that it can say whom it reached.
    writer.hello(&me, peer.from).await?;
    me.check(&peer)?;
    Ok((reader, writer, peer))
}

async fn converse(me: Identity, (reader, writer, peer): (Reader, Writer, Hello), handler: Handler) {
    let (me, from) = (&me, peer.from);
    let (answers, mut queued) = mpsc::channel(QUEUED_ANSWERS);
    let ended = tokio::select! {
        ended = read_calls(me, peer, reader, handler, answers) => ended,
        ended = writer.run(me, &mut queued) => ended,
    };
    if let Err(cause) = ended {
        tracing::debug!("the cluster connection from node {from} ended: {cause}");
    }
}

async fn read_calls(
    me: &Identity,
    mut peer: Hello,
    mut reader: Reader,
    handler: Handler,
    answers: mpsc::Sender<Outgoing>,
) -> Result<(), Cause> {
    let mut tasks = JoinSet::new();
    let mut running: HashMap<u64, AbortHandle> = HashMap::new();
    loop {
        let Frame { tag, kind, id, payload } = reader.frame(&mut peer).await?;
        while let Some(ended) = tasks.try_join_next() {
            if let Ok(id) = ended {
                running.remove(&id);
            }
        }
        match tag {
            Tag::Alive => {}
            Tag::Cancel => running.remove(&id).iter().for_each(AbortHandle::abort),
            Tag::Call if running.len() < MAX_HANDLERS && !running.contains_key(&id) => {
                // A caller of another cluster hangs up on hearing our id, which precedes the failure.
                let admitted = me.check_cluster(&peer).map_err(|cause| cause.to_string());
                let (from, handler, answers) = (peer.from, handler.clone(), answers.clone());
                let handled = async move {
                    admitted?;
                    handler(from, kind, payload).await
                };
                let task = tasks.spawn(async move {
                    let _ = answers.send(answer(id, handled).await).await;
                    id
                });
                running.insert(id, task);
            }
            Tag::Call | Tag::Answer | Tag::Failure => {
                return Err(Cause::Broken("a frame came out of turn".to_owned()));
            }
        }
    }
}

async fn answer(id: u64, handled: impl Future<Output = Result<Vec<Bytes>, String>>) -> Outgoing {
    let failure = match AssertUnwindSafe(handled).catch_unwind().await {
        Ok(Ok(payload)) => match payload.iter().map(Bytes::len).sum() {
            ..=MAX_PAYLOAD_BYTES => return Frame::new(Tag::Answer, id, payload),
            len => Cause::TooLarge(len).to_string(),
        },
        Ok(Err(failure)) => failure,
        Err(_) => "its handler panicked; see that node's log".to_owned(),
    };
    Frame::new(Tag::Failure, id, vec![failure.into()])
}
