//! Fetch: stored batches as they are, after a wait if there are too few.
//!
//! Every request is served from a session. One that asks for none gets its own, which ends with it.
//! One that is far behind is read on a thread of its own, so that a slow disk holds up no other client.

mod reading;

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use kafka_protocol::protocol::StrBytes;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;
use weirlog_cluster::access::Flow;
use weirlog_records::{Offset, PartitionIndex};

use self::reading::{Reading, is_cold};
use super::{Call, claimed_epoch};
use crate::access::Quota;
use crate::connection::Hangup;
use crate::fetch_sessions::{Key, Session, SharedSession, Subject, Wanted};
use crate::response::Response;

const FIRST_VERSION_WITH_IDS: i16 = 13;
const NO_SESSION: i32 = 0;
/// The epochs of a request that names all its partitions, and does or does not want a session.
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

/// A request's hold on its session.
struct Turn {
    session: SharedSession,
    /// The session's epoch, until a later request takes it over.
    epoch: i32,
    is_incremental: bool,
}

struct Fetch {
    call: Call,
    request: FetchRequest,
    turn: Turn,
    deadline: Instant,
    quota: Option<Quota>,
}

pub(super) async fn handle(mut call: Call, request: FetchRequest) -> Result<Response, Hangup> {
    let turn = match begin(&call, &request) {
        Ok(turn) => turn,
        Err(error) => return call.respond(&refusal(error)),
    };
    // The wait may take minutes, and the request's frame is not kept for it.
    let mut request = without_frame(request);
    let quota = call.caller.quota(&call.client_id, Flow::Fetch);
    if let Some(quota) = quota {
        let burst_bytes = call.node.config.quota_windows.burst_bytes(quota.bytes_per_second);
        request.max_bytes = request.max_bytes.min(burst_bytes.try_into().unwrap_or(i32::MAX));
    }
    call.client_id = StrBytes::default();
    let node = call.node.clone();
    let wait_ms = (request.max_wait_ms.max(0) as u64).min(node.config.connections_max_idle_ms);
    let deadline = Instant::now() + Duration::from_millis(wait_ms);
    let changes = turn.session.lock().changes();
    let fetch = Arc::new(Fetch { call, request, turn, deadline, quota });
    loop {
        let changed = changes.signal.notified();
        let is_cold = fetch.turn.session.try_lock().is_none_or(|it| is_cold(&it, &node));
        let response = if is_cold {
            let fetch = fetch.clone();
            node.read_cold(move || fetch.look()).await
        } else {
            fetch.look()
        };
        if let Some(response) = response {
            return response;
        }
        let _ = timeout_at(deadline, node.draining.run_until_cancelled(changed)).await;
    }
}

fn refusal(error: ResponseError) -> FetchResponse {
    FetchResponse::default().with_error_code(error.code())
}

impl Fetch {
    /// The answer, unless it is worth waiting for a better one.
    fn look(&self) -> Option<Result<Response, Hangup>> {
        let (Fetch { call, request, turn, deadline, quota }, node) = (self, &self.call.node);
        let mut session = turn.session.lock();
        if session.epoch != turn.epoch {
            let refusal = refusal(ResponseError::InvalidFetchSessionEpoch);
            return Some(call.respond(&refusal.with_session_id(request.session_id)));
        }
        let mut reading = Reading::of(&mut session, call, request);
        let is_due = reading.is_enough(request.min_bytes)
            || session.is_empty()
            || Instant::now() >= *deadline
            || node.draining.is_cancelled();
        if !is_due {
            return None;
        }
        let charge = call.caller.charge(*quota, reading.bytes);
        let response = FetchResponse::default().with_throttle_time_ms(charge.throttle_ms);
        if charge.is_withheld {
            // The session has been told nothing, so the same partitions are due next time.
            let session_id = if turn.is_incremental { request.session_id } else { NO_SESSION };
            return Some(call.respond(&response.with_session_id(session_id)));
        }
        reading.check(node);
        reading.settle(&mut session, turn.is_incremental);
        let bytes = session.size_bytes();
        drop(session);

        let session_id = if turn.is_incremental {
            request.session_id
        } else if request.session_epoch == OPENING_EPOCH {
            let (slots, now_ms) = (node.config.fetch_session_slots, node.now().monotonic_ms);
            node.fetch_sessions.admit(&turn.session, bytes, slots, now_ms).unwrap_or(NO_SESSION)
        } else {
            NO_SESSION
        };
        Some(reading.into_response(call, response.with_session_id(session_id)))
    }
}

fn without_frame(request: FetchRequest) -> FetchRequest {
    FetchRequest::default()
        .with_max_wait_ms(request.max_wait_ms)
        .with_min_bytes(request.min_bytes)
        .with_max_bytes(request.max_bytes)
        .with_isolation_level(request.isolation_level)
        .with_session_id(request.session_id)
        .with_session_epoch(request.session_epoch)
}

/// Finds or makes the request's session, and brings it up to date.
fn begin(call: &Call, request: &FetchRequest) -> Result<Turn, ResponseError> {
    let (sessions, id) = (&call.node.fetch_sessions, request.session_id);
    let uses_topic_ids = call.version >= FIRST_VERSION_WITH_IDS;
    if !matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH) {
        let shared = sessions.get(id).ok_or(ResponseError::FetchSessionIdNotFound)?;
        // Whoever holds it is on another connection, and may be waiting for the disk.
        let mut session = shared.try_lock().ok_or(ResponseError::InvalidFetchSessionEpoch)?;
        if session.epoch != request.session_epoch {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        }
        if session.uses_topic_ids != uses_topic_ids {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        session.advance();
        add_wanted(&mut session, request);
        for forgotten in &request.forgotten_topics_data {
            let topic = subject(&session, &forgotten.topic, forgotten.topic_id);
            for index in &forgotten.partitions {
                session.forget(&Key { index: PartitionIndex(*index), topic: topic.clone() });
            }
        }
        if !session.is_empty() {
            if !sessions.touch(id, session.size_bytes(), call.node.now().monotonic_ms) {
                return Err(ResponseError::FetchSessionIdNotFound);
            }
            return Ok(Turn {
                session: shared.clone(),
                epoch: session.epoch,
                is_incremental: true,
            });
        }
    }
    if id != NO_SESSION {
        sessions.close(id);
    }
    let mut session = Session::new(uses_topic_ids);
    add_wanted(&mut session, request);
    Ok(Turn { epoch: session.epoch, session: Arc::new(Mutex::new(session)), is_incremental: false })
}

/// A partition that is named twice keeps its first place and its last offset, as in Kafka.
fn add_wanted(session: &mut Session, request: &FetchRequest) {
    for asked in &request.topics {
        let topic = subject(session, &asked.topic, asked.topic_id);
        for partition in &asked.partitions {
            let key = Key { index: PartitionIndex(partition.partition), topic: topic.clone() };
            let wanted = Wanted {
                offset: Offset(partition.fetch_offset),
                max_bytes: partition.partition_max_bytes.max(0) as usize,
                leader_epoch: claimed_epoch(partition.current_leader_epoch),
                last_epoch: claimed_epoch(partition.last_fetched_epoch),
            };
            session.want(key, wanted);
        }
    }
}

fn subject(session: &Session, name: &str, id: Uuid) -> Subject {
    if session.uses_topic_ids { Subject::Id(id) } else { Subject::Name(name.into()) }
}
