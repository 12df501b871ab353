//! The guest's side of the ABI, behind `export!`. All of the SDK's `unsafe` is here.
//!
//! It rests on the host's promise that every address it passes lies in the buffer, is aligned,
//! and keeps its contents until the call returns.

#![expect(unsafe_code, reason = "the host passes addresses in this module's memory")]

use std::{borrow::Cow, cell::RefCell, fmt, mem::MaybeUninit, ptr, slice};

use serde::de::DeserializeOwned;
use weirlog_abi::wire::{self, Span, Table, op, tag};

use crate::{
    Compaction, DeadLetter, Decision, Dedup, Fields, Group, Header, Kind, Log, Partitioner,
    Partitions, Record, Reject, Rejection, Retention, Segment, Standing,
};

pub(crate) const STDOUT: u32 = 1;
const STDERR: u32 = 2;

/// A configured plugin, as the fields that it reads and the function that answers a batch.
pub struct Adapter(Fields, Box<dyn Fn(Batch<'_>)>);

thread_local! {
    static BUFFER: RefCell<Box<[MaybeUninit<u64>]>> = RefCell::default();
    static PLUGIN: RefCell<Option<Adapter>> = const { RefCell::new(None) };
    /// What the latest verdicts point to, which the host reads after the call has returned.
    static KEPT: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub fn buffer(size: usize) -> *mut u64 {
    BUFFER.with_borrow_mut(|buffer| {
        // Freed first, so that the two need not fit in memory together.
        *buffer = Box::default();
        *buffer = Box::new_uninit_slice(size.div_ceil(8));
        buffer.as_mut_ptr().cast()
    })
}

/// # Safety
///
/// The arguments are those of `weirlog_v1_configure`.
pub unsafe fn configure<P: DeserializeOwned>(
    json: u32,
    length: u32,
    refusal: u32,
    adapter: fn(P) -> Adapter,
) -> i32 {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or_default().replace('\n', " ");
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        write_line(STDERR, format_args!("panicked{place}: {message}"));
    }));
    // SAFETY: the caller passes on the host's span.
    match crate::configure(unsafe { text(Span { address: json, length }) }) {
        Ok(plugin) => {
            let adapter = adapter(plugin);
            let fields = adapter.0;
            PLUGIN.set(Some(adapter));
            fields.bits() as i32
        }
        Err(error) => {
            let message = span(error.to_string().leak().as_bytes());
            // SAFETY: the host set this slot aside for a span.
            unsafe { at::<Span>(refusal).write(message) };
            -1
        }
    }
}

/// # Safety
///
/// The argument is that of `weirlog_v1_call`.
pub unsafe fn call(address: u32) {
    // SAFETY: the caller passes on the host's address of a `Call`.
    let call = unsafe { &*at::<wire::Call>(address) };
    KEPT.with_borrow_mut(|kept| {
        kept.clear();
        PLUGIN.with_borrow(|plugin| {
            if let Some(Adapter(_, answer)) = plugin {
                answer(Batch { call, kept });
            }
        });
    });
}

pub fn partitioner<P: Partitioner + 'static>(plugin: P) -> Adapter {
    let fields = plugin.fields();
    let answer = move |batch: Batch<'_>| {
        let partitions = Partitions { count: batch.call.partitions, chosen: batch.call.chosen };
        batch.answer(plugin.fields(), |_, record| {
            Ok(Answer::Number(tag::PARTITION, plugin.place(record, partitions)?))
        });
    };
    Adapter(fields, Box::new(answer))
}

pub fn dedup<P: Dedup + 'static>(plugin: P) -> Adapter {
    let fields = plugin.fields();
    let answer = move |batch: Batch<'_>| {
        batch.answer(plugin.fields(), |_, record| {
            Ok(plugin.id(record)?.map_or(Answer::Number(tag::PASS, 0), Answer::Id))
        });
    };
    Adapter(fields, Box::new(answer))
}

pub fn dead_letter<P: DeadLetter + 'static>(plugin: P) -> Adapter {
    let fields = plugin.fields();
    let answer = move |batch: Batch<'_>| {
        if batch.call.op == op::ROUTE {
            return route(&plugin, batch);
        }
        batch.answer(plugin.fields(), |_, record| match plugin.check(record)? {
            Decision::Accept => Ok(Answer::Number(tag::PASS, 0)),
            Decision::Drop => Ok(Answer::Number(tag::DROP, 0)),
        });
    };
    Adapter(fields, Box::new(answer))
}

fn route(plugin: &impl DeadLetter, batch: Batch<'_>) {
    let wire::Call { topics, rejections, .. } = *batch.call;
    // SAFETY: the host's table of topics holds spans of UTF-8.
    let topic = |index| unsafe { text(*row(topics, index)) };
    let topics: Vec<&str> = (0..topics.count).map(topic).collect();
    batch.answer(plugin.fields(), |index, record| {
        // SAFETY: the host gives a rejection for each record, with a reason in UTF-8.
        let (stage, reason) = unsafe {
            let rejection = *row::<wire::Rejection>(rejections, index);
            (rejection.stage, text(rejection.reason))
        };
        let stage = Kind::from_code(stage).unwrap_or(Kind::DeadLetter);
        let topic = plugin.route(record, Rejection { stage, reason }, &topics);
        Ok(Answer::Number(tag::TOPIC, topic as u32))
    });
}

pub fn compaction<P: Compaction + 'static>(plugin: P) -> Adapter {
    let fields = plugin.fields();
    let answer = move |batch: Batch<'_>| {
        batch.answer(plugin.fields(), |_, record| match plugin.standing(record)? {
            Standing::Keep => Ok(Answer::Number(tag::KEEP, 0)),
            Standing::Drop => Ok(Answer::Number(tag::DROP, 0)),
            Standing::Rank { group, rank, keep } => Ok(Answer::Rank(group, rank, keep)),
        });
    };
    Adapter(fields, Box::new(answer))
}

pub fn retention<P: Retention + 'static>(plugin: P) -> Adapter {
    let answer = move |Batch { call, kept }: Batch<'_>| {
        let wire::Call { now_ms, start_offset, end_offset, .. } = *call;
        // SAFETY: the host's tables have these rows, a group's name is UTF-8, and there is one verdict.
        let (segments, groups, verdict) = unsafe {
            let segments = (0..call.segments.count).map(|at| read_segment(*row(call.segments, at)));
            let groups = (0..call.groups.count).map(|at| {
                let wire::Group { name, committed_offset } = *row(call.groups, at);
                Group { name: text(name), committed_offset }
            });
            let verdict = &mut *row::<wire::Verdict>(call.verdicts, 0);
            (&segments.collect::<Vec<_>>(), &groups.collect::<Vec<_>>(), verdict)
        };
        match plugin.start(&Log { now_ms, start_offset, end_offset, segments, groups }) {
            Ok(start) => (verdict.tag, verdict.wide) = (tag::START, start),
            Err(reason) => reject(verdict, reason, kept),
        }
    };
    Adapter(Fields::NONE, Box::new(answer))
}

fn read_segment(row: wire::Segment) -> Segment {
    Segment {
        first_offset: row.first_offset,
        last_offset: row.last_offset,
        size_bytes: row.size_bytes,
        min_event_ms: row.min_event_ms,
        max_event_ms: row.max_event_ms,
        first_append_ms: row.first_append_ms,
        last_append_ms: row.last_append_ms,
    }
}

/// A call from the host that has yet to be answered.
struct Batch<'a> {
    call: &'a wire::Call,
    kept: &'a mut Vec<Vec<u8>>,
}

enum Answer<'a> {
    Number(u32, u32),
    Id(Cow<'a, [u8]>),
    Rank(Option<Cow<'a, [u8]>>, i64, u32),
}

impl Batch<'_> {
    #[inline(always)]
    fn answer(
        self,
        fields: Fields,
        decide: impl for<'r> Fn(u32, &Record<'r>) -> Result<Answer<'r>, Reject>,
    ) {
        // Even a call that is never made, to read headers, slows a tight loop.
        if fields.contains(Fields::HEADERS) {
            self.answer_each::<true>(decide);
        } else {
            self.answer_each::<false>(decide);
        }
    }

    // Inlined with `decide`, so that the parts of a record that it ignores cost nothing.
    #[inline(always)]
    fn answer_each<const HEADERS: bool>(
        self,
        decide: impl for<'r> Fn(u32, &Record<'r>) -> Result<Answer<'r>, Reject>,
    ) {
        let wire::Call { records, verdicts, .. } = *self.call;
        let mut headers = Vec::new();
        for index in 0..records.count {
            // SAFETY: both tables have this row, and the record's spans are the host's.
            let (record, verdict) = unsafe {
                let record = &*row::<wire::Record>(records, index);
                let headers = if HEADERS { read_headers(record, &mut headers) } else { &[] };
                (read_record(record, headers), &mut *row::<wire::Verdict>(verdicts, index))
            };
            match decide(index, &record) {
                Ok(Answer::Number(tag, number)) => (verdict.tag, verdict.number) = (tag, number),
                Ok(Answer::Id(id)) => (verdict.tag, verdict.bytes) = (tag::ID, keep(id, self.kept)),
                Ok(Answer::Rank(group, rank, count)) => {
                    (verdict.tag, verdict.wide, verdict.number) = (tag::RANK, rank, count);
                    verdict.bytes = group.map_or(Span::default(), |group| keep(group, self.kept));
                }
                Err(reason) => reject(verdict, reason, self.kept),
            }
        }
    }
}

fn reject(verdict: &mut wire::Verdict, Reject(reason): Reject, kept: &mut Vec<Vec<u8>>) {
    let reason = match reason {
        Cow::Borrowed(reason) => reason.as_bytes().into(),
        Cow::Owned(reason) => reason.into_bytes().into(),
    };
    (verdict.tag, verdict.bytes) = (tag::REJECT, keep(reason, kept));
}

/// Borrowed bytes are the record's or static, so only owned ones need keeping.
fn keep(bytes: Cow<'_, [u8]>, kept: &mut Vec<Vec<u8>>) -> Span {
    let span = span(&bytes);
    if let Cow::Owned(bytes) = bytes {
        kept.push(bytes);
    }
    span
}

#[inline(always)]
unsafe fn read_record<'a>(row: &wire::Record, headers: &'a [Header<'a>]) -> Record<'a> {
    // SAFETY: the caller passes a row that the host wrote.
    unsafe {
        Record {
            key: bytes(row.key),
            value: bytes(row.value),
            headers,
            timestamp_ms: row.timestamp_ms,
            offset: row.offset,
            seed: row.seed,
        }
    }
}

unsafe fn read_headers<'a>(
    row: &wire::Record,
    headers: &'a mut Vec<Header<'static>>,
) -> &'a [Header<'a>] {
    headers.clear();
    // SAFETY: the caller passes a row that the host wrote, and the result has a shorter lifetime.
    unsafe {
        let rows =
            slice::from_raw_parts(at::<wire::Header>(row.headers), row.header_count as usize);
        headers.extend(rows.iter().map(|header| Header {
            key: bytes(header.key).unwrap_or_default(),
            value: bytes(header.value),
        }));
    }
    headers
}

fn at<T>(address: u32) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

fn row<T>(table: Table, index: u32) -> *mut T {
    at(table.address + index * table.stride)
}

fn span(bytes: &[u8]) -> Span {
    Span { address: bytes.as_ptr().expose_provenance() as u32, length: bytes.len() as u32 }
}

unsafe fn bytes<'a>(span: Span) -> Option<&'a [u8]> {
    // SAFETY: the caller passes a span that the host wrote.
    (span.address != 0)
        .then(|| unsafe { slice::from_raw_parts(at(span.address), span.length as usize) })
}

unsafe fn text<'a>(span: Span) -> &'a str {
    // SAFETY: the caller passes a span that the host wrote.
    str::from_utf8(unsafe { bytes(span) }.unwrap_or_default()).unwrap_or_default()
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn fd_write(fd: u32, pieces: *const Span, count: usize, written: *mut usize) -> u32;
}

pub(crate) fn write_line(fd: u32, line: fmt::Arguments<'_>) {
    let line = line.to_string();
    // The host takes only so much at once, and cuts a line long before that.
    let kept = &line.as_bytes()[..line.len().min(4096)];
    let pieces = [span(kept), span(b"\n")];
    // SAFETY: the pieces and the count of bytes written outlive the call.
    unsafe { fd_write(fd, pieces.as_ptr(), pieces.len(), &mut 0) };
}
