//! The records of a batch, borrowed. One that is handed out has had every length checked.

use crate::{BatchError, BatchHeader, Timestamp, varint};

/// One record of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Its distance from the batch's base offset.
    pub offset_delta: i32,
    /// Its time, which is the broker's if the batch says so.
    pub timestamp: Timestamp,
    /// Its key, value and headers.
    pub body: Body<'a>,
}

/// A record's header. Keys may repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// Its name.
    pub key: &'a [u8],
    /// Its value. Null differs from empty.
    pub value: Option<&'a [u8]>,
}

/// The part of a record that is the same in whichever batch it stands, so that moving it is a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Body<'a> {
    /// The key. Null differs from empty.
    pub key: Option<&'a [u8]>,
    /// The value. Null is a tombstone.
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
    encoded: &'a [u8],
}

impl<'a> Body<'a> {
    /// Reads a body that fills `encoded` exactly.
    #[inline]
    pub fn parse(encoded: &'a [u8]) -> Option<Body<'a>> {
        let mut rest = encoded;
        let key = varint::take_bytes(&mut rest)?;
        let value = varint::take_bytes(&mut rest)?;
        let header_count = u32::try_from(varint::take_i32(&mut rest)?).ok()?;
        let headers = rest;
        for _ in 0..header_count {
            take_header(&mut rest)?;
        }
        rest.is_empty().then_some(Body { key, value, headers, encoded })
    }

    /// The headers, in order.
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + Clone + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || take_header(&mut rest))
    }

    /// The body as it stands in a batch.
    pub fn encoded(&self) -> &'a [u8] {
        self.encoded
    }
}

fn take_header<'a>(input: &mut &'a [u8]) -> Option<Header<'a>> {
    Some(Header { key: varint::take_bytes(input)??, value: varint::take_bytes(input)? })
}

/// Iterates over a batch's records. It ends after the first error.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    rest: &'a [u8],
    base_timestamp: Timestamp,
    log_append_time: Option<Timestamp>,
    index: i32,
    stated: i32,
}

impl<'a> Records<'a> {
    pub(crate) fn new(bytes: &'a [u8], header: &BatchHeader) -> Records<'a> {
        Records {
            rest: bytes,
            base_timestamp: header.base_timestamp,
            log_append_time: header.has_log_append_time().then_some(header.max_timestamp),
            index: 0,
            stated: header.record_count,
        }
    }

    #[inline]
    fn take_record(&mut self) -> Option<Record<'a>> {
        let (_attributes, mut record) = varint::take_bytes(&mut self.rest)??.split_first()?;
        let created = Timestamp(self.base_timestamp.0.wrapping_add(varint::take(&mut record)?));
        let timestamp = self.log_append_time.unwrap_or(created);
        let offset_delta = varint::take_i32(&mut record)?;
        Some(Record { offset_delta, timestamp, body: Body::parse(record)? })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let record = match (self.index == self.stated, self.rest.is_empty()) {
            (true, true) => return None,
            (false, false) => {
                self.take_record().ok_or(BatchError::MalformedRecord { index: self.index })
            }
            _ => Err(BatchError::RecordCount { stated: self.stated }),
        };
        match record {
            Ok(_) => self.index += 1,
            Err(_) => (self.rest, self.index) = (&[], self.stated),
        }
        Some(record)
    }
}
