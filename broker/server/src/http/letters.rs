//! The JSON API: a topic's latest dead letters, counted by reason.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use weirlog_pipeline::Letter;
use weirlog_records::{Offset, Record};

use super::problem::{Answer, Problem};
use super::records::scan;
use super::topics::check_exists;
use crate::access::Caller;
use crate::admin::{self, Guarded, LocateLetters};

/// How many are read, from the ends of all the partitions that may hold them.
const MAX_OFFSETS: i64 = 50_000;
/// A reason may quote its record, so there can be as many as there are letters.
const MAX_REASONS: usize = 200;
const MAX_REASON_CHARS: usize = 500;
const OTHER_REASONS: &str = "(other reasons)";

#[derive(Serialize, ToSchema)]
pub(super) struct DeadLetters {
    /// Those with the most waiting come first.
    reasons: Vec<Reason>,
    /// Whether some letters were not counted. `weirlog dlq summary` counts all.
    is_partial: bool,
}

#[derive(Clone, Default, Serialize, ToSchema)]
struct Reason {
    reason: String,
    stage: String,
    waiting: u64,
    redriven: u64,
    latest: Latest,
}

/// When the last such letter failed, and where it is.
#[derive(Clone, Default, Serialize, ToSchema)]
struct Latest {
    at_ms: i64,
    topic: String,
    partition: i32,
    offset: i64,
}

type Reasons = BTreeMap<(String, String), Reason>;

/// A topic's latest dead letters, by reason. It takes Read on the topic and on its dead-letter topics.
#[utoipa::path(get, path = "/api/topics/{topic}/dead-letters", tag = "topics", params(("topic" = String, Path)), responses(
    (status = OK, description = "The counts", body = DeadLetters),
    (status = "default", description = "Why not", body = Problem),
))]
pub(super) async fn count(
    Extension(caller): Extension<Arc<Caller>>,
    path: Result<Path<String>, PathRejection>,
) -> Answer<DeadLetters> {
    let Path(topic) = path?;
    let request = LocateLetters { topic: topic.clone() };
    request.authorize(&caller)?;
    check_exists(&caller, &topic)?;
    let places = admin::locate_letters(caller.clone(), request).await?;
    let (mut reasons, mut is_partial) = (Reasons::new(), !places.doubts.is_empty());
    let (share, redriven) =
        (MAX_OFFSETS / places.logs.len().max(1) as i64, Arc::new(places.redriven));
    for log in places.logs {
        let (partition, held) = (log.partition, log.offsets);
        let (topic, redriven) = (topic.clone(), redriven.clone());
        let take = move |reasons: &mut Reasons, offset: Offset, record: &Record<'_>| {
            let Some(letter) = Letter::of(&topic, *record) else {
                return ControlFlow::Continue(());
            };
            let reason = entry(reasons, &letter);
            let taken = redriven.get(letter.partition().0 as usize);
            match taken.is_some_and(|it| it.contains(partition, offset)) {
                true => reason.redriven += 1,
                false => reason.waiting += 1,
            }
            if reason.latest.topic.is_empty() || letter.time().0 >= reason.latest.at_ms {
                let (at_ms, topic) = (letter.time().0, log.topic.clone());
                reason.latest =
                    Latest { at_ms, topic, partition: partition.index.0, offset: offset.0 };
            }
            ControlFlow::Continue(())
        };
        let from = held.start.max(held.end + -share);
        let (so_far, next) = scan(&caller.node, partition, from..held.end, reasons, take).await?;
        (reasons, is_partial) = (so_far, is_partial || (from..next) != held);
    }
    let mut reasons: Vec<_> = reasons.into_values().collect();
    reasons.sort_by_key(|reason| Reverse((reason.waiting, reason.redriven)));
    Ok(Json(DeadLetters { reasons, is_partial }))
}

fn entry<'r>(reasons: &'r mut Reasons, letter: &Letter<'_>) -> &'r mut Reason {
    let cut = |text: &str| text.chars().take(MAX_REASON_CHARS).collect();
    let mut key = (cut(&letter.reason()), cut(&letter.stage()));
    if reasons.len() >= MAX_REASONS && !reasons.contains_key(&key) {
        key = (OTHER_REASONS.to_owned(), String::new());
    }
    reasons.entry(key).or_insert_with_key(|(reason, stage)| Reason {
        reason: reason.clone(),
        stage: stage.clone(),
        ..Reason::default()
    })
}
