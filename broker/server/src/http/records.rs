//! The JSON API: a few records of one partition, as a `read_committed` consumer would get them.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::{Extension, Json};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use weirlog_cluster::access::Flow;
use weirlog_records::{Offset, PartitionId, PartitionIndex};

use super::problem::{Answer, Problem};
use crate::access::{Caller, On, Operation};
use crate::node::Node;
use crate::peers::{Bounds, Read};

/// What quotas take for the id of an HTTP client.
const CLIENT_ID: &str = "http";
const USUAL_RECORDS: u16 = 25;
const MAX_RECORDS: u16 = 200;
const MAX_HEADERS: usize = 32;
const MAX_FIELD_BYTES: usize = 16 << 10;
const MAX_HEADER_BYTES: usize = 1 << 10;
/// A page ends once it shows this much.
const MAX_PAGE_BYTES: usize = 512 << 10;
/// One request reads no more of one partition than about this.
const MAX_SCAN_BYTES: usize = 32 << 20;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Wanted {
    /// Where to begin: by default, `limit` offsets before the end.
    offset: Option<i64>,
    /// How many records at most: by default 25, and no more than 200.
    limit: Option<u16>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Records {
    start_offset: i64,
    end_offset: i64,
    /// Where to go on from.
    next_offset: i64,
    records: Vec<Record>,
}

#[derive(Serialize, ToSchema)]
struct Record {
    offset: i64,
    timestamp_ms: i64,
    key: Option<Data>,
    value: Option<Data>,
    /// The first 32.
    headers: Vec<Header>,
}

#[derive(Serialize, ToSchema)]
struct Header {
    key: Data,
    value: Option<Data>,
}

/// The first 16 KiB of a key or a value, or 1 KiB in a header.
#[derive(Serialize, ToSchema)]
struct Data {
    /// The bytes themselves if they are UTF-8, and else in base64.
    text: String,
    is_base64: bool,
    /// Whether there is more.
    is_cut: bool,
    /// The size of the whole.
    size_bytes: usize,
}

impl Data {
    fn of(bytes: &[u8], most_bytes: usize) -> Data {
        let text = match str::from_utf8(bytes) {
            Ok(text) => Ok(text[..text.floor_char_boundary(most_bytes)].to_owned()),
            Err(_) => Err(STANDARD.encode(&bytes[..bytes.len().min(most_bytes)])),
        };
        let (is_base64, is_cut, size_bytes) =
            (text.is_err(), bytes.len() > most_bytes, bytes.len());
        Data { text: text.unwrap_or_else(|base64| base64), is_base64, is_cut, size_bytes }
    }
}

fn shown_bytes(records: &[Record]) -> usize {
    let headers = records.iter().flat_map(|record| &record.headers);
    let fields = records.iter().flat_map(|record| record.key.iter().chain(&record.value));
    let headers = headers.flat_map(|header| [&header.key].into_iter().chain(&header.value));
    fields.chain(headers).map(|data| data.text.len()).sum()
}

/// Some records of a partition. It takes Read on the topic.
#[utoipa::path(get, path = "/api/topics/{topic}/partitions/{partition}/records", tag = "topics",
    params(("topic" = String, Path), ("partition" = i32, Path), Wanted),
    responses(
        (status = OK, description = "The records, oldest first", body = Records),
        (status = "default", description = "Why not", body = Problem),
    ),
)]
pub(super) async fn read(
    Extension(caller): Extension<Arc<Caller>>,
    path: Result<Path<(String, i32)>, PathRejection>,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Answer<Records> {
    let (Path((name, index)), wanted, node) = (path?, wanted?, &caller.node);
    caller.needs(Operation::Read, On::Topic(&name))?;
    let found = node.view().offset_key(&name, index);
    let (topic, _) =
        found.ok_or_else(|| Problem::missing(format!("there is no partition {name}-{index}")))?;
    let id = PartitionId { topic, index: PartitionIndex(index) };
    let held = node.ask_leader_once(id, Bounds::STABLE).await.map_err(Problem::unavailable)?;
    let limit = wanted.limit.unwrap_or(USUAL_RECORDS).clamp(1, MAX_RECORDS);
    let from =
        Offset(wanted.offset.unwrap_or(held.end.0 - i64::from(limit))).clamp(held.start, held.end);
    let take =
        move |records: &mut Vec<Record>, offset: Offset, record: &weirlog_records::Record<'_>| {
            if records.len() == usize::from(limit) || shown_bytes(records) >= MAX_PAGE_BYTES {
                return ControlFlow::Break(());
            }
            let headers = record.body.headers().take(MAX_HEADERS).map(|header| Header {
                key: Data::of(header.key, MAX_HEADER_BYTES),
                value: header.value.map(|value| Data::of(value, MAX_HEADER_BYTES)),
            });
            let [key, value] =
                [record.body.key, record.body.value].map(|it| Some(Data::of(it?, MAX_FIELD_BYTES)));
            let (offset, timestamp_ms) = (offset.0, record.timestamp.0);
            records.push(Record { offset, timestamp_ms, key, value, headers: headers.collect() });
            ControlFlow::Continue(())
        };
    let (records, next) = scan(node, id, from..held.end, Vec::new(), take).await?;
    let charge = caller.charge(caller.quota(CLIENT_ID, Flow::Fetch), shown_bytes(&records));
    if charge.is_withheld {
        let why = format!("the user is over its quota; try again in {} ms", charge.throttle_ms);
        return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, why));
    }
    Ok(Json(Records {
        start_offset: held.start.0,
        end_offset: held.end.0,
        next_offset: next.0,
        records,
    }))
}

/// Shows `take` the records at these offsets, off the network's threads, until it breaks off or enough
/// has been read. Gives what it has gathered, and the first offset that it has not taken.
pub(super) async fn scan<T, F>(
    node: &Arc<Node>,
    partition: PartitionId,
    mut offsets: Range<Offset>,
    mut gathered: T,
    take: F,
) -> Result<(T, Offset), Problem>
where
    T: Send + 'static,
    F: Fn(&mut T, Offset, &weirlog_records::Record<'_>) -> ControlFlow<()> + Clone + Send + 'static,
{
    let mut read_bytes = 0;
    while !offsets.is_empty() && read_bytes < MAX_SCAN_BYTES {
        let page = node
            .ask_leader_once(partition, Read(offsets.clone()))
            .await
            .map_err(Problem::unavailable)?;
        // A page of aborted records is empty, but was read.
        (read_bytes, offsets.start) =
            (read_bytes + page.size_bytes().max(64 << 10), page.offsets.end);
        let take = take.clone();
        let visit = move || {
            let stop = page.visit(|portion| {
                portion.records.iter().try_for_each(|record| {
                    let offset = portion.offset_of(record);
                    take(&mut gathered, offset, record).map_break(|()| offset)
                })
            });
            stop.map(|stop| (gathered, stop))
        };
        match node.compute(visit).await.map_err(Problem::unavailable)? {
            (all, Some(stop)) => return Ok((all, stop)),
            (so_far, None) => gathered = so_far,
        }
    }
    Ok((gathered, offsets.start))
}
