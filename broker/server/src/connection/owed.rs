//! The answers that a connection owes, oldest first. Its reader adds them and its writer takes them.
//!
//! Both run in one task, which polls the writer after the reader, and both again if the writer has
//! made room. So neither wakes the other: a task that wakes itself rouses another thread too.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;

use parking_lot::Mutex;

use super::Reply;
use super::memory::Held;
use crate::metrics::RequestTimer;

/// The writer gets a turn after this much has been read, or a producer would run out of requests.
const TURN_BYTES: usize = 128 << 10;

/// An answer, and what its request holds until it is ready.
pub(super) type Due<'n> = (Reply, (RequestTimer<'n>, Held<'n>));

#[derive(Default)]
pub(super) struct Owed<'n>(Mutex<State<'n>>);

#[derive(Default)]
struct State<'n> {
    replies: VecDeque<Due<'n>>,
    /// Those, and the one that the writer has taken.
    unfinished: usize,
    read_this_turn_bytes: usize,
    /// The reader waits until there are fewer than this.
    awaited: Option<usize>,
    is_closed: bool,
}

impl<'n> Owed<'n> {
    pub async fn fewer_than(&self, limit: usize) {
        poll_fn(|_| {
            let mut state = self.0.lock();
            let may_read = state.unfinished < limit && state.read_this_turn_bytes < TURN_BYTES;
            state.awaited = (!may_read).then_some(limit);
            if may_read { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    pub fn add(&self, reply: Due<'n>, request_bytes: usize) {
        let mut state = self.0.lock();
        state.replies.push_back(reply);
        state.unfinished += 1;
        state.read_this_turn_bytes += request_bytes;
    }

    pub fn holds_memory(&self) -> bool {
        self.0.lock().replies.iter().any(|(_, (_, held))| !held.is_empty())
    }

    /// Says that no more will be added.
    pub fn close(&self) {
        self.0.lock().is_closed = true;
    }

    /// The oldest, which counts until it is [finished](Owed::finish).
    pub async fn next(&self) -> Option<Due<'n>> {
        poll_fn(|_| {
            let mut state = self.0.lock();
            match state.replies.pop_front() {
                None if !state.is_closed => Poll::Pending,
                reply => Poll::Ready(reply),
            }
        })
        .await
    }

    pub fn finish(&self) {
        self.0.lock().unfinished -= 1;
    }

    /// Ends the writer's turn, and says whether the reader has to be polled again.
    pub fn end_turn(&self) -> bool {
        let mut state = self.0.lock();
        state.read_this_turn_bytes = 0;
        state.awaited.is_some_and(|limit| state.unfinished < limit)
    }
}
