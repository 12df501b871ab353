//! One client's connection. Requests take effect in order, and are answered in order.
//!
//! A produce request is appended as soon as it is read, while earlier ones still wait for their
//! commit, so that one producer's batches share a sync. Any other request waits for those before it.

mod login;
mod memory;
mod owed;

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{
    Abortable, BoxFuture, FutureExt, join_all, maybe_done, poll_immediate, try_join,
};
use kafka_protocol::messages::ProduceRequest;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;
use weirlog_wire::stream::{self, ReadHalf};
use weirlog_wire::{
    Body, EncodeError, FrameError, FrameReader, MAX_REQUEST_ELEMENTS, RequestError, decode_request,
};

use self::login::Login;
pub(crate) use self::memory::RequestMemory;
use self::memory::{Held, STALL};
use self::owed::Owed;
use crate::access::{Caller, Proof};
use crate::admission::{Admitted, Place};
use crate::api::{self, Call, Session};
use crate::node::Node;
use crate::ports::Port;
use crate::response::{Outgoing, Response};

/// How many requests of one connection may wait for their answers.
const MAX_IN_FLIGHT: usize = 32;
/// How long a new connection gets for TLS and its login.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long answers are still worked on after the last request.
const FAREWELL: Duration = Duration::from_secs(2);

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
pub(crate) async fn listen(node: Arc<Node>, ports: Vec<Arc<Port>>) {
    let connections = TaskTracker::new();
    let accepting = ports.into_iter().map(|port| accept(&node, port, &connections));
    node.draining.run_until_cancelled(join_all(accepting)).await;
    connections.close();
    connections.wait().await;
}

async fn accept(node: &Arc<Node>, port: Arc<Port>, connections: &TaskTracker) {
    loop {
        let Admitted { socket, place, eviction } = match node.admission.next(&port.listener).await {
            Ok(admitted) => admitted,
            Err(why) => {
                node.warn(format_args!("{why}"));
                continue;
            }
        };
        let (on, port) = (node.clone(), port.clone());
        let connection = async move {
            if let Err(hangup) = serve(&on, port, socket, &place).await
                && !hangup.is_peer_gone()
            {
                on.warn(format_args!("closed the connection from {}: {hangup}", place.peer));
            }
        };
        node.spawn(connections.track_future(Abortable::new(connection, eviction).map(drop)));
    }
}

/// A connection whose user is known.
type Greeted = (Arc<Caller>, FrameReader<ReadHalf>, Outgoing);

/// Gives nothing if a login has failed, which the audit log then has.
async fn greet(
    node: &Arc<Node>,
    port: Arc<Port>,
    socket: TcpStream,
    place: &Place,
) -> Result<Option<Greeted>, Hangup> {
    let host = place.peer.ip();
    let secured = port.secure(socket).await.inspect_err(|it| node.note_failed_handshake(host, it));
    let Ok((stream, subject)) = secured else { return Ok(None) };
    let (reader, writer) = stream::split(stream);
    let mut frames = FrameReader::new(reader, login::MAX_FRAME_BYTES);
    let mut outgoing = Outgoing::new(writer);
    let (proof, by) = if port.security.has_password() {
        let mut login = Login { node, host, frames: &mut frames, outgoing: &mut outgoing };
        let Some((user, by)) = login.run().await? else { return Ok(None) };
        (Proof::Password(user), by)
    } else {
        (subject.map_or(Proof::None, Proof::Certificate), "certificate")
    };
    let caller = Caller::new(node.clone(), &port, host, proof);
    if port.security.has_login() {
        caller.note_login(by);
        place.settle();
    }
    frames.set_max_frame_bytes(node.config.socket_request_max_bytes);
    Ok(Some((Arc::new(caller), frames, outgoing)))
}

async fn serve(
    node: &Arc<Node>,
    port: Arc<Port>,
    socket: TcpStream,
    place: &Place,
) -> Result<(), Hangup> {
    // Boxed, since the connection has no more need of its room.
    let greeting = Box::pin(timeout(LOGIN_TIMEOUT, greet(node, port, socket, place)));
    let late = |_| Hangup::Client(format!("it did not log in within {LOGIN_TIMEOUT:?}"));
    let greeted = node.draining.run_until_cancelled(greeting).await.transpose().map_err(late)?;
    let Some((caller, frames, outgoing)) = greeted.transpose()?.flatten() else { return Ok(()) };
    let owed = Owed::default();
    let mut answering = pin!(answer(node, outgoing, &owed));
    let read = {
        let reading = read(node, caller, frames, place, &owed);
        let mut reading = pin!(node.draining.run_until_cancelled(reading));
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

async fn read<'n>(
    node: &'n Arc<Node>,
    caller: Arc<Caller>,
    mut frames: FrameReader<ReadHalf>,
    place: &Place,
    owed: &Owed<'n>,
) -> Result<(), Hangup> {
    let (mut session, mut stranger) = (Session::default(), Some(place));
    let mut may_overlap = false;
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
        owed.fewer_than(if may_overlap { MAX_IN_FLIGHT } else { 1 }).await;
        if let Some(pause) = caller.take_pause() {
            Box::pin(sleep(pause)).await;
        }
        let (frame, held) = node.request_memory.receive(&mut frames, len).await?;
        if caller.is_revoked() {
            return Err(Hangup::Client(format!("user {:?} has been deleted", caller.user)));
        }
        let request = decode_request(frame)?;
        stranger.take().into_iter().for_each(Place::settle);
        node.metrics.received_bytes.inc_by(len as u64);
        let timer = node.metrics.time_request(request.key);

        may_overlap = matches!(&request.body, Body::Produce(it) if is_small(it));
        // These may wait long, and let go of their frames first.
        let lets_go = matches!(
            request.body,
            Body::Produce(_) | Body::Fetch(_) | Body::JoinGroup(_) | Body::SyncGroup(_)
        );
        let call = Call {
            node: node.clone(),
            caller: caller.clone(),
            correlation_id: request.correlation_id,
            version: request.version,
            client_id: request.client_id.unwrap_or_default(),
            size_bytes: len,
        };
        let reply = api::dispatch(call, request.body, &mut session).await?;
        owed.add((reply, (timer, if lets_go { Held::default() } else { held })), len);
        idling.as_mut().reset(Instant::now() + idle);
    }
}

/// Whether as many such requests as may be in flight have no more partitions than one request may.
fn is_small(request: &ProduceRequest) -> bool {
    let parts: usize = request.topic_data.iter().map(|it| 1 + it.partition_data.len()).sum();
    parts <= MAX_REQUEST_ELEMENTS / MAX_IN_FLIGHT
}

/// Answers that are ready together share a write.
async fn answer(node: &Node, mut outgoing: Outgoing, owed: &Owed<'_>) -> Result<(), Hangup> {
    loop {
        let mut next = pin!(maybe_done(async {
            let (reply, _held) = owed.next().await?;
            Some(reply.await)
        }));
        poll_immediate(&mut next).await;
        if !matches!(next.as_mut().output_mut(), Some(Some(Ok(_)))) && !outgoing.is_empty() {
            // A reply that has begun may hold a lock, so it goes on while the client is slow to read.
            let flush = write(node, owed, outgoing.flush());
            try_join(flush, next.as_mut().map(Ok::<_, Hangup>)).await?;
        }
        next.as_mut().await;
        let Some(response) = next.take_output().flatten() else { return Ok(()) };
        let response = response?;
        node.metrics.sent_bytes.inc_by(response.size_bytes());
        write(node, owed, outgoing.add(response)).await?;
        owed.finish();
    }
}

/// Waits for a client that is slow to read, but not while its requests hold memory that others wait for.
async fn write(
    node: &Node,
    owed: &Owed<'_>,
    writing: impl Future<Output = io::Result<()>>,
) -> Result<(), Hangup> {
    let idle = Duration::from_millis(node.config.connections_max_idle_ms);
    let (mut writing, mut waited) = (pin!(writing), Duration::ZERO);
    loop {
        if let Some(written) = within(STALL, &mut writing).await {
            return Ok(written?);
        }
        waited += STALL;
        if waited >= idle || node.request_memory.is_awaited() && owed.holds_memory() {
            return Err(Hangup::Client(format!("it did not read a response within {waited:?}")));
        }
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
        use io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected, UnexpectedEof};
        matches!(self, Hangup::Send(error) | Hangup::Frame(FrameError::Io(error))
            if matches!(error.kind(), BrokenPipe | ConnectionReset | NotConnected | UnexpectedEof))
    }
}
