//! Lays a call out in a guest's buffer: its header, its tables, and then the bytes they point to.
//!
//! A request is measured before it is written, and writes exactly what it measured.

use std::mem;

use weirlog_abi::{
    Fields,
    host::{Call, Header, Log, Record, Rejection},
    wire::{self, Span, Table, Wire, op},
};

/// The part of a guest's memory that a request has yet to fill.
pub(crate) struct Region<'a> {
    pub bytes: &'a mut [u8],
    pub address: u32,
}

impl<'a> Region<'a> {
    #[inline(always)]
    fn take(&mut self, length: usize) -> Region<'a> {
        let (bytes, rest) = mem::take(&mut self.bytes).split_at_mut(length);
        let address = self.address;
        *self = Region { bytes: rest, address: address.wrapping_add(length as u32) };
        Region { bytes, address }
    }

    #[inline(always)]
    fn table<T: Wire>(&mut self, count: usize) -> (Table, Region<'a>) {
        let rows = self.take(count * T::SIZE);
        (Table { address: rows.address, count: count as u32, stride: T::SIZE as u32 }, rows)
    }

    #[inline(always)]
    pub fn push<T: Wire>(&mut self, value: T) {
        value.write(self.take(T::SIZE).bytes);
    }

    #[inline(always)]
    pub fn copy(&mut self, bytes: &[u8]) -> Span {
        let place = self.take(bytes.len());
        match bytes.len() {
            8..=16 => copy_ends::<8>(place.bytes, bytes),
            17..=32 => copy_ends::<16>(place.bytes, bytes),
            33..=64 => copy_ends::<32>(place.bytes, bytes),
            _ => place.bytes.copy_from_slice(bytes),
        }
        Span { address: place.address, length: bytes.len() as u32 }
    }

    #[inline(always)]
    fn copy_or_null(&mut self, bytes: Option<&[u8]>) -> Span {
        match bytes {
            Some(bytes) => self.copy(bytes),
            None => Span::default(),
        }
    }

    fn verdicts(&mut self, count: usize) -> Table {
        let (table, rows) = self.table::<wire::Verdict>(count);
        rows.bytes.fill(0);
        table
    }
}

/// Copies `N` to `2 * N` bytes in two moves, which for a key is far quicker than a call to `memcpy`.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
    let tail = from.len() - N;
    to[..N].copy_from_slice(&from[..N]);
    to[tail..][..N].copy_from_slice(&from[tail..][..N]);
}

/// What a request asks, for a guest that has no buffer.
pub(crate) enum Question<'a> {
    Records { call: Call<'a>, records: &'a [Record<'a>], fields: Fields },
    Log(&'a Log<'a>),
}

/// One call into a guest.
pub(crate) trait Request {
    fn question(&self) -> Question<'_>;

    /// The bytes that it takes in the guest's buffer.
    fn size_bytes(&self) -> usize;

    /// The records and bytes for which the guest gets fuel.
    fn load(&self) -> (usize, usize);

    /// Fills `region` from its start, and returns where the verdicts will be.
    fn write(&self, region: Region<'_>) -> Table;
}

/// Consecutive records of a batch.
pub(crate) struct Slice<'a> {
    /// A route's rejections begin with that of the first record.
    call: Call<'a>,
    records: &'a [Record<'a>],
    fields: Fields,
    header_count: usize,
    size_bytes: usize,
}

const ROW_BYTES: usize = wire::Record::SIZE + wire::Verdict::SIZE;

impl<'a> Slice<'a> {
    /// The records from `start` on that fit in `max_bytes`: always at least one.
    pub fn new(
        call: Call<'a>,
        batch: &'a [Record<'a>],
        start: usize,
        fields: Fields,
        max_bytes: usize,
    ) -> Self {
        let (call, rejections, fixed_bytes): (_, &[Rejection], usize) = match call {
            Call::Route { topics, rejections } => {
                let rejections = &rejections[start..];
                let names = topics.iter().map(|topic| Span::SIZE + topic.len()).sum();
                (Call::Route { topics, rejections }, rejections, names)
            }
            _ => (call, &[], 0),
        };
        let (mut count, mut header_count, mut bytes) = (0, 0, 0);
        for record in &batch[start..] {
            let (key, value, headers) = wanted(record, fields);
            let mut with_it = bytes + ROW_BYTES + length(key) + length(value);
            for header in headers {
                with_it += wire::Header::SIZE + header.key.len() + length(header.value);
            }
            if let Some(rejection) = rejections.get(count) {
                with_it += wire::Rejection::SIZE + rejection.reason.len();
            }
            if with_it > max_bytes && count > 0 {
                break;
            }
            (count, header_count, bytes) = (count + 1, header_count + headers.len(), with_it);
        }
        let size_bytes = wire::Call::SIZE + fixed_bytes + bytes;
        Self { call, records: &batch[start..][..count], fields, header_count, size_bytes }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }
}

impl Request for Slice<'_> {
    fn question(&self) -> Question<'_> {
        Question::Records { call: self.call, records: self.records, fields: self.fields }
    }

    fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    fn load(&self) -> (usize, usize) {
        (self.len(), self.size_bytes - wire::Call::SIZE - self.len() * ROW_BYTES)
    }

    fn write(&self, mut region: Region<'_>) -> Table {
        let mut head = region.take(wire::Call::SIZE);
        let verdicts = region.verdicts(self.len());
        let (records, rows) = region.table::<wire::Record>(self.len());
        let header_rows = region.take(self.header_count * wire::Header::SIZE);
        let mut call =
            wire::Call { size: wire::Call::SIZE as u32, records, verdicts, ..Default::default() };
        call.op = match self.call {
            Call::Validate => op::VALIDATE,
            Call::Identify => op::IDENTIFY,
            Call::Compact => op::COMPACT,
            Call::Place { partitions, chosen } => {
                (call.partitions, call.chosen) = (partitions, chosen);
                op::PLACE
            }
            Call::Route { topics, rejections } => {
                write_route(&mut call, topics, &rejections[..self.len()], &mut region);
                op::ROUTE
            }
        };
        head.push(call);
        // With the fields constant, the usual partitioner gets a loop with nothing to decide.
        match self.fields {
            Fields::KEY => write_records(self.records, Fields::KEY, rows, header_rows, region),
            fields => write_records(self.records, fields, rows, header_rows, region),
        }
        verdicts
    }
}

#[inline(always)]
fn write_records(
    records: &[Record],
    fields: Fields,
    rows: Region,
    mut header_rows: Region,
    mut data: Region,
) {
    for (record, row) in records.iter().zip(rows.bytes.as_chunks_mut::<{ wire::Record::SIZE }>().0)
    {
        let (key, value, headers) = wanted(record, fields);
        wire::Record {
            key: data.copy_or_null(key),
            value: data.copy_or_null(value),
            headers: header_rows.address,
            header_count: headers.len() as u32,
            timestamp_ms: record.timestamp_ms,
            offset: record.offset,
            seed: record.seed,
        }
        .write(row);
        for header in headers {
            let (key, value) = (data.copy(header.key), data.copy_or_null(header.value));
            header_rows.push(wire::Header { key, value });
        }
    }
}

fn write_route(
    call: &mut wire::Call,
    topics: &[&str],
    rejections: &[Rejection],
    region: &mut Region,
) {
    let (mut topic_rows, mut rejection_rows);
    (call.topics, topic_rows) = region.table::<Span>(topics.len());
    (call.rejections, rejection_rows) = region.table::<wire::Rejection>(rejections.len());
    for topic in topics {
        topic_rows.push(region.copy(topic.as_bytes()));
    }
    for rejection in rejections {
        let reason = region.copy(rejection.reason.as_bytes());
        rejection_rows.push(wire::Rejection { reason, stage: rejection.stage as u32, reserved: 0 });
    }
}

type Parts<'a> = (Option<&'a [u8]>, Option<&'a [u8]>, &'a [Header<'a>]);

/// The key, value and headers, as far as the plugin asked for them.
#[inline(always)]
pub(crate) fn wanted<'a>(record: &Record<'a>, fields: Fields) -> Parts<'a> {
    (
        if fields.contains(Fields::KEY) { record.key } else { None },
        if fields.contains(Fields::VALUE) { record.value } else { None },
        if fields.contains(Fields::HEADERS) { record.headers } else { &[] },
    )
}

#[inline(always)]
fn length(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(0, <[u8]>::len)
}

impl Request for Log<'_> {
    fn question(&self) -> Question<'_> {
        Question::Log(self)
    }

    fn size_bytes(&self) -> usize {
        wire::Call::SIZE + wire::Verdict::SIZE + self.load().1
    }

    fn load(&self) -> (usize, usize) {
        let groups: usize = self.groups.iter().map(|it| wire::Group::SIZE + it.name.len()).sum();
        (1, self.segments.len() * wire::Segment::SIZE + groups)
    }

    fn write(&self, mut region: Region<'_>) -> Table {
        let mut head = region.take(wire::Call::SIZE);
        let verdicts = region.verdicts(1);
        let (segments, mut segment_rows) = region.table::<wire::Segment>(self.segments.len());
        let (groups, mut group_rows) = region.table::<wire::Group>(self.groups.len());
        for segment in self.segments {
            segment_rows.push(wire::Segment {
                first_offset: segment.first_offset,
                last_offset: segment.last_offset,
                size_bytes: segment.size_bytes,
                min_event_ms: segment.min_event_ms,
                max_event_ms: segment.max_event_ms,
                first_append_ms: segment.first_append_ms,
                last_append_ms: segment.last_append_ms,
            });
        }
        for group in self.groups {
            let name = region.copy(group.name.as_bytes());
            group_rows.push(wire::Group { name, committed_offset: group.committed_offset });
        }
        head.push(wire::Call {
            size: wire::Call::SIZE as u32,
            op: op::RETAIN,
            verdicts,
            segments,
            groups,
            now_ms: self.now_ms,
            start_offset: self.start_offset,
            end_offset: self.end_offset,
            ..Default::default()
        });
        verdicts
    }
}
