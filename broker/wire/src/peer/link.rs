//! The calling end of one connection. When the connection ends, so does every call on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use weirlog_records::NodeId;

use super::MAX_CALLS;
use super::error::Cause;
use super::hello::{Hello, Identity};
use super::stream::{self, Frame, Outgoing, Reader, Tag};
use crate::stream::Stream;

/// Short, so that a healed network is found sooner than the kernel's back-off would find it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The calls that await an answer, or why the connection ended.
type Waiting = Mutex<Result<HashMap<u64, oneshot::Sender<Result<Bytes, Cause>>>, Cause>>;

pub(super) struct Link {
    waiting: Arc<Waiting>,
    turns: Arc<Semaphore>,
    queue: mpsc::Sender<Queued>,
    next_id: AtomicU64,
    _task: AbortOnDropHandle<()>,
}

/// A frame keeps its call's turn until it is written, so the queue has at most two for each turn.
struct Queued {
    frame: Outgoing,
    _turn: Arc<OwnedSemaphorePermit>,
}

impl AsRef<Outgoing> for Queued {
    fn as_ref(&self) -> &Outgoing {
        &self.frame
    }
}

impl Link {
    /// Connects in the background. Calls queue up meanwhile.
    pub(super) fn open(me: Identity, node: NodeId, address: String) -> Link {
        let waiting = Arc::new(Mutex::new(Ok(HashMap::new())));
        let (queue, mut queued) = mpsc::channel(2 * MAX_CALLS);
        let shared = waiting.clone();
        let task = tokio::spawn(async move {
            let ended = converse(&me, node, &address, &mut queued, &shared).await;
            *shared.lock() = Err(ended.err().unwrap_or_else(Cause::closed));
        });
        Link {
            waiting,
            turns: Arc::new(Semaphore::new(MAX_CALLS)),
            queue,
            next_id: AtomicU64::new(0),
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.waiting.lock().is_ok()
    }

    pub(super) async fn call(&self, kind: u16, payload: Bytes) -> Result<Bytes, Cause> {
        let turn = self.turns.clone().acquire_owned().await.map_err(|_| Cause::closed())?;
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (answer, answered) = oneshot::channel();
        self.waiting.lock().as_mut().map_err(|cause| cause.clone())?.insert(id, answer);
        let call = Call { link: self, id, turn: Arc::new(turn) };
        call.send(Frame { tag: Tag::Call, kind, id, payload: vec![payload] });
        answered.await.unwrap_or_else(|_| {
            Err(self.waiting.lock().as_ref().err().cloned().unwrap_or_else(Cause::closed))
        })
    }
}

/// A call under way. Dropped before its answer, it cancels its handler.
struct Call<'a> {
    link: &'a Link,
    id: u64,
    turn: Arc<OwnedSemaphorePermit>,
}

impl Call<'_> {
    fn send(&self, frame: Outgoing) {
        // This fails only when the connection has ended, which the call hears of anyway.
        let _ = self.link.queue.try_send(Queued { frame, _turn: self.turn.clone() });
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if self.link.waiting.lock().as_mut().is_ok_and(|calls| calls.remove(&self.id).is_some()) {
            self.send(Frame::new(Tag::Cancel, self.id, Vec::new()));
        }
    }
}

async fn converse(
    me: &Identity,
    node: NodeId,
    address: &str,
    queued: &mut mpsc::Receiver<Queued>,
    waiting: &Waiting,
) -> Result<(), Cause> {
    let connect = async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        match &me.keys {
            Some(keys) => keys.connect(socket).await,
            None => Ok(Stream::Left(socket)),
        }
    };
    let connected = timeout(CONNECT_TIMEOUT, connect).await;
    let (mut reader, mut writer) =
        stream::split(connected.map_err(|_| Cause::TimedOut(CONNECT_TIMEOUT))??);
    writer.hello(me, node).await?;
    let peer = reader.hello().await?;
    if peer.from != node {
        return Err(Cause::Foreign(format!(
            "node {} answered in place of node {node}; check --voters and --node-id",
            peer.from
        )));
    }
    me.check(&peer)?;
    tokio::select! {
        biased;
        ended = read_answers(me, peer, reader, waiting) => ended,
        ended = writer.run(me, queued) => ended,
    }
}

async fn read_answers(
    me: &Identity,
    mut peer: Hello,
    mut reader: Reader,
    waiting: &Waiting,
) -> Result<(), Cause> {
    loop {
        let Frame { tag, id, payload, .. } = reader.frame(&mut peer).await?;
        me.check_cluster(&peer)?;
        let answer = match tag {
            Tag::Alive => continue,
            Tag::Answer => Ok(payload),
            Tag::Failure => Err(Cause::Handler(
                String::from_utf8_lossy(&payload).replace(char::is_control, "\u{fffd}"),
            )),
            Tag::Call | Tag::Cancel => {
                return Err(Cause::Broken("a call came in place of an answer".to_owned()));
            }
        };
        if let Some(call) = waiting.lock().as_mut().ok().and_then(|calls| calls.remove(&id)) {
            let _ = call.send(answer);
        }
    }
}
