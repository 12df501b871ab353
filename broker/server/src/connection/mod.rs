//! One client's connection. Requests take effect in order, and are answered in order.
//!
//! A produce request is appended as soon as it is read, while earlier ones still wait for their
//! commit, so that one producer's batches share a sync. Any other request waits for those before it.

mod owed;

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, maybe_done, poll_immediate, try_join};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;
use weirlog_wire::{Body, EncodeError, FrameError, FrameReader, RequestError, decode_request};

use self::owed::Owed;
use crate::api::{self, Call, Session};
use crate::node::Node;
use crate::response::{Outgoing, Response};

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
    let owed = Owed::default();
    let mut answering = pin!(answer(node, writer, &owed));
    let read = {
        let mut reading = pin!(node.draining.run_until_cancelled(read(node, reader, &owed)));
        let both = poll_fn(|context| {
            loop {
                if let Poll::Ready(read) = reading.as_mut().poll(context) {
                    return Poll::Ready(Ok(read.unwrap_or(Ok(()))));
                }
                if let Poll::Ready(Err(hangup)) = answering.as_mut().poll(context) {
                    return Poll::Ready(Err(hangup));
                }
                if !owed.end_turn() {
                    return Poll::Pending;
                }
            }
        });
        both.await?
    };
    owed.close();
    let answered = timeout(FAREWELL, answering).await.unwrap_or(Ok(()));
    read.and(answered)
}

async fn read(node: &Arc<Node>, reader: ReadHalf<'_>, owed: &Owed) -> Result<(), Hangup> {
    let client_host = reader.peer_addr()?.ip();
    let mut frames = FrameReader::new(reader, node.config.socket_request_max_bytes);
    let mut session = Session::default();
    let mut was_produce = false;
    let idle = Duration::from_millis(node.config.connections_max_idle_ms);
    // Putting a timer off costs far less than making one.
    let mut idling = pin!(sleep(idle));
    loop {
        let len = tokio::select! {
            biased;
            len = frames.next_len() => len?,
            () = &mut idling => None,
        };
        let Some(len) = len else { return Ok(()) };
        owed.fewer_than(if was_produce { MAX_IN_FLIGHT } else { 1 }).await;
        let counted = if len > SMALL_REQUEST_BYTES {
            len.min(node.config.queued_max_request_bytes)
        } else {
            0
        };
        let _memory = node.request_memory.acquire_many(counted as u32).await;
        let late = || {
            Hangup::Client(format!(
                "a request of {len} bytes did not arrive within {ARRIVAL_TIMEOUT:?}"
            ))
        };
        let request =
            decode_request(within(ARRIVAL_TIMEOUT, frames.body(len)).await.ok_or_else(late)??)?;

        was_produce = matches!(request.body, Body::Produce(_));
        let call = Call {
            node: node.clone(),
            correlation_id: request.correlation_id,
            version: request.version,
            client_id: request.client_id.unwrap_or_default(),
            client_host,
        };
        owed.add(api::dispatch(call, request.body, &mut session).await?, len);
        idling.as_mut().reset(Instant::now() + idle);
    }
}

/// Answers that are ready together share a write.
async fn answer(node: &Node, writer: WriteHalf<'_>, owed: &Owed) -> Result<(), Hangup> {
    let idle = Duration::from_millis(node.config.connections_max_idle_ms);
    let unread = || Hangup::Client(format!("it did not read a response within {idle:?}"));
    let mut outgoing = Outgoing::new(writer);
    loop {
        let mut next = pin!(maybe_done(async { Some(owed.next().await?.await) }));
        poll_immediate(&mut next).await;
        if !matches!(next.as_mut().output_mut(), Some(Some(Ok(_)))) && !outgoing.is_empty() {
            // A reply that has begun may hold a lock, so it goes on while the client is slow to read.
            let flush = async { Ok(within(idle, outgoing.flush()).await.ok_or_else(unread)??) };
            try_join(flush, next.as_mut().map(Ok::<_, Hangup>)).await?;
        }
        next.as_mut().await;
        let Some(response) = next.take_output().flatten() else { return Ok(()) };
        within(idle, outgoing.add(response?)).await.ok_or_else(unread)??;
        owed.finish();
    }
}

/// A timeout for work that seldom waits. The timer is made only once it does.
async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let (mut work, mut timer) = (pin!(work), None);
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
        Poll::Pending => {
            let timer = timer.get_or_insert_with(|| Box::pin(sleep(limit)));
            timer.as_mut().poll(context).map(|()| None)
        }
    })
    .await
}

impl Hangup {
    /// Clients go away all the time, and that is not worth a line in the log.
    fn is_peer_gone(&self) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};
        matches!(self, Hangup::Send(error) | Hangup::Frame(FrameError::Io(error))
            if matches!(error.kind(), BrokenPipe | ConnectionReset | NotConnected))
    }
}
