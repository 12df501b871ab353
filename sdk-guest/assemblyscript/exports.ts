// The module's entry: the guest's side of Weirlog's plugin ABI, for the plugin in ../plugin.ts.
// A constant in `load` or `store` is a field's offset in the ABI.

import { Plugin } from "../plugin";
import { Bytes } from "./bytes";
import { Compaction, DeadLetter, Dedup, Fields, Partitioner, Retention, configure } from "./plugin";
import { Header, Kind, Log, Partitions, Record, Rejection, Segment } from "./types";
import { Verdict } from "./verdict";

const OP_ROUTE = 4;
const TAG_PARTITION = 5;
const TAG_TOPIC = 6;
/** Garbage is collected after about this much input. */
const COLLECT_BYTES: usize = 64 << 10;

// Where a call has each of its tables.
const RECORDS = 8;
const VERDICTS = 20;
const REJECTIONS = 40;
const TOPICS = 52;
const SEGMENTS = 64;
const GROUPS = 76;

/** Its class is known, so each `instanceof` below is settled by the compiler. */
const plugin = new Plugin();
const record = new Record();
const key = new Bytes();
const value = new Bytes();
/** What the latest verdicts point to, which the host reads after the call has returned. */
const kept: ArrayBuffer[] = [];
let readsBeyondKey = true;
let buffer: usize = 0;
let bufferBytes: usize = 0;
let uncollectedBytes: usize = 0;

export function weirlog_v1_kind(): Kind {
  if (plugin instanceof Partitioner) return Kind.Partitioner;
  if (plugin instanceof Dedup) return Kind.Dedup;
  if (plugin instanceof DeadLetter) return Kind.DeadLetter;
  return plugin instanceof Retention ? Kind.Retention : Kind.Compaction;
}

export function weirlog_v1_buffer(size: usize): usize {
  if (buffer) heap.free(buffer);
  buffer = heap.alloc(size);
  bufferBytes = size;
  return buffer;
}

export function weirlog_v1_configure(json: usize, length: usize, refusal: usize): i32 {
  const message = configure(plugin, String.UTF8.decodeUnsafe(json, length));
  if (message == null) {
    const fields = plugin.fields();
    readsBeyondKey = fields > Fields.Key;
    return fields;
  }
  keep(refusal, Bytes.of(message as string));
  return -1;
}

export function weirlog_v1_call(call: usize): void {
  kept.length = 0;
  // The minimal runtime does not see the stack, so it may collect only here.
  uncollectedBytes += bufferBytes;
  if (uncollectedBytes >= COLLECT_BYTES) {
    uncollectedBytes = 0;
    __collect();
  }
  if (plugin instanceof Partitioner) place(call);
  else if (plugin instanceof Retention) write(row(call + VERDICTS, 0), plugin.start(readLog(call)));
  else if (load<i32>(call, 4) == OP_ROUTE) route(changetype<DeadLetter>(plugin), call);
  else decide(call);
}

function decide(call: usize): void {
  for (let i = 0, records = count(call + RECORDS); i < records; i++) {
    read(row(call + RECORDS, i));
    const to = row(call + VERDICTS, i);
    if (plugin instanceof Dedup) write(to, plugin.id(record));
    if (plugin instanceof DeadLetter) write(to, plugin.check(record));
    if (plugin instanceof Compaction) write(to, plugin.standing(record));
  }
}

/** A partitioner does so little that calls and globals would be most of its cost. */
function place(call: usize): void {
  const partitions = new Partitions(load<u32>(call, 32), load<u32>(call, 36));
  const recordStride = load<usize>(call + RECORDS, 8);
  const verdictStride = load<usize>(call + VERDICTS, 8);
  const end = row(call + RECORDS, count(call + RECORDS));
  let from = row(call + RECORDS, 0);
  let to = row(call + VERDICTS, 0);
  do {
    inline.always(read(from));
    const verdict = inline.always(plugin.place(record, partitions));
    // A Verdict begins as its row does, with `tag` and `number`.
    if (verdict.tag == TAG_PARTITION) store<u64>(to, load<u64>(changetype<usize>(verdict)));
    else write(to, verdict);
    to += verdictStride;
  } while ((from += recordStride) < end);
}

function route(router: DeadLetter, call: usize): void {
  const topics: string[] = [];
  for (let i = 0; i < count(call + TOPICS); i++) topics.push(text(row(call + TOPICS, i)));
  for (let i = 0; i < count(call + RECORDS); i++) {
    read(row(call + RECORDS, i));
    const cause = row(call + REJECTIONS, i);
    const rejection = new Rejection(load<i32>(cause, 8), text(cause));
    const verdict = row(call + VERDICTS, i);
    store<u32>(verdict, TAG_TOPIC);
    store<i32>(verdict, router.route(record, rejection, topics), 4);
  }
}

function readLog(call: usize): Log {
  const log = new Log();
  log.nowMs = load<i64>(call, 88);
  log.startOffset = load<i64>(call, 96);
  log.endOffset = load<i64>(call, 104);
  for (let i = 0; i < count(call + SEGMENTS); i++) {
    const segment = new Segment();
    memory.copy(changetype<usize>(segment), row(call + SEGMENTS, i), offsetof<Segment>());
    log.segments.push(segment);
  }
  for (let i = 0; i < count(call + GROUPS); i++) {
    const group = row(call + GROUPS, i);
    log.committed.set(text(group), load<i64>(group, 8));
  }
  return log;
}

function count(table: usize): i32 {
  return load<i32>(table, 4);
}

function row(table: usize, index: i32): usize {
  return load<usize>(table) + index * load<u32>(table, 8);
}

function text(span: usize): string {
  return String.UTF8.decodeUnsafe(load<usize>(span), load<usize>(span, 4));
}

/** Points `view` at a span's bytes. */
function aim(view: Bytes, span: usize): Bytes | null {
  const start = load<usize>(span);
  if (!start) return null;
  view.start = start;
  view.length = load<i32>(span, 4);
  return view;
}

function read(from: usize): void {
  const it = record;
  it.key = inline.always(aim(key, from));
  it.timestampMs = load<i64>(from, 24);
  it.offset = load<i64>(from, 32);
  it.seed = load<u64>(from, 40);
  if (readsBeyondKey) readBeyondKey(from);
}

function readBeyondKey(from: usize): void {
  record.value = aim(value, from + 8);
  record.headers.length = 0;
  for (let i = 0; i < load<i32>(from, 20); i++) {
    const header = load<usize>(from, 16) + 16 * i;
    record.headers.push(
      new Header(aim(new Bytes(), header) as Bytes, aim(new Bytes(), header + 8)),
    );
  }
}

function write(to: usize, verdict: Verdict): void {
  store<u32>(to, verdict.tag);
  store<u32>(to, verdict.number, 4);
  store<i64>(to, verdict.wide, 16);
  const bytes = verdict.bytes;
  if (bytes) keep(to + 8, bytes);
}

/** Copies, since the plugin may reuse its bytes for the next record. */
function keep(span: usize, bytes: Bytes): void {
  const copy = new ArrayBuffer(bytes.length);
  memory.copy(changetype<usize>(copy), bytes.start, bytes.length);
  kept.push(copy);
  store<usize>(span, changetype<usize>(copy));
  store<i32>(span, bytes.length, 4);
}
