//! One client's connection. Requests take effect in order, and are answered in order.
//!
//! A produce request is appended as soon as it is read, while earlier ones still wait for their
//! commit, so that one producer's batches share a sync. Any other request waits for those before it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use weirlog_wire::{Body, EncodeError, FrameError, FrameReader, RequestError, decode_request};

use crate::api::{self, Call, Session};
use crate::node::Node;
use crate::response::Response;

/// How many requests of one connection may wait for their answers.
const MAX_IN_FLIGHT: usize = 32;
/// A larger request counts against `queued.max.request.bytes`. These are bounded by `max.connections`.
const SMALL_REQUEST_BYTES: usize = 16 << 10;
/// How long a request may take to arrive once it has begun, since memory is set aside for it.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long answers are still worked on after the last request.
const FAREWELL: Duration = Duration::from_secs(2);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// An answer that is still being worked on.
pub(crate) type Reply = BoxFuture<'static, Result<Response, Hangup>>;

/// Why the broker closes a connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Hangup {
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
    #[error("cannot send a response: {0}")]
    Send(#[from] io::Error),
    #[error("{0}")]
    Client(String),
}

/// Takes connections until the node drains, and returns when the last has ended.
pub(crate) async fn listen(node: Arc<Node>, listener: TcpListener) {
    let (connections, room) =
        (TaskTracker::new(), Arc::new(Semaphore::new(node.config.max_connections)));
    let accept = async {
        loop {
            let place = room.clone().acquire_owned().await;
            match listener.accept().await {
                Ok((socket, peer)) => {
                    let on = node.clone();
                    node.spawn(connections.track_future(async move {
                        match (serve(&on, socket).await, place).0 {
                            Err(hangup) if !hangup.is_peer_gone() => {
                                on.warn(format_args!(
                                    "closed the connection from {peer}: {hangup}"
                                ));
                            }
                            _ => {}
                        }
                    }));
                }
                Err(error) => {
                    node.warn(format_args!("cannot accept a connection: {error}"));
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    };
    node.draining.run_until_cancelled(accept).await;
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn serve(node: &Arc<Node>, mut socket: TcpStream) -> Result<(), Hangup> {
    socket.set_nodelay(true)?;
    let (reader, writer) = socket.split();
    let (replies, queue) = mpsc::channel(MAX_IN_FLIGHT);
    let answering = answer(node, writer, queue);
    tokio::pin!(answering);
    let read = tokio::select! {
        biased;
        read = node.draining.run_until_cancelled(read(node, reader, replies)) => read.unwrap_or(Ok(())),
        answered = &mut answering => return answered,
    };
    let answered = timeout(FAREWELL, answering).await.unwrap_or(Ok(()));
    read.and(answered)
}

async fn read(
    node: &Arc<Node>,
    reader: ReadHalf<'_>,
    replies: mpsc::Sender<Reply>,
) -> Result<(), Hangup> {
    let client_host = reader.peer_addr()?.ip();
    let mut frames = FrameReader::new(reader, node.config.socket_request_max_bytes);
    let mut session = Session::default();
    let mut earlier: Option<oneshot::Receiver<()>> = None;
    let idle = Duration::from_millis(node.config.connections_max_idle_ms);
    while let Some(len) = timeout(idle, frames.next_len()).await.unwrap_or(Ok(None))? {
        if let Some(earlier) = earlier.take() {
            let _ = earlier.await;
        }
        let Ok(place) = replies.reserve().await else { break };
        let counted = if len > SMALL_REQUEST_BYTES {
            len.min(node.config.queued_max_request_bytes)
        } else {
            0
        };
        let _memory = node.request_memory.acquire_many(counted as u32).await;
        let late = |_| {
            Hangup::Client(format!(
                "a request of {len} bytes did not arrive within {ARRIVAL_TIMEOUT:?}"
            ))
        };
        let request =
            decode_request(timeout(ARRIVAL_TIMEOUT, frames.body(len)).await.map_err(late)??)?;

        let is_produce = matches!(request.body, Body::Produce(_));
        let call = Call {
            node: node.clone(),
            correlation_id: request.correlation_id,
            version: request.version,
            client_id: request.client_id.unwrap_or_default(),
            client_host,
        };
        let reply = api::dispatch(call, request.body, &mut session).await?;
        if is_produce {
            place.send(reply);
        } else {
            let (done, waiter) = oneshot::channel();
            earlier = Some(waiter);
            place.send(Box::pin(async move { (reply.await, drop(done)).0 }));
        }
    }
    Ok(())
}

async fn answer(
    node: &Node,
    mut writer: WriteHalf<'_>,
    mut queue: mpsc::Receiver<Reply>,
) -> Result<(), Hangup> {
    let idle = Duration::from_millis(node.config.connections_max_idle_ms);
    while let Some(reply) = queue.recv().await {
        let unread = |_| Hangup::Client(format!("it did not read a response within {idle:?}"));
        timeout(idle, reply.await?.send(&mut writer)).await.map_err(unread)??;
    }
    Ok(())
}

impl Hangup {
    /// Clients go away all the time, and that is not worth a line in the log.
    fn is_peer_gone(&self) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};
        matches!(self, Hangup::Send(error) | Hangup::Frame(FrameError::Io(error))
            if matches!(error.kind(), BrokenPipe | ConnectionReset | NotConnected))
    }
}
