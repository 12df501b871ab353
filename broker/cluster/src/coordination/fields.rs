//! The fields of Kafka's internal records. In a "flexible" version lengths are varints, and each
//! structure ends with tagged fields.

use bytes::{Buf, BufMut, Bytes};
use weirlog_records::Timestamp;

/// The longest string that a record can hold.
pub const MAX_STRING_BYTES: usize = i16::MAX as usize;
/// The most that a batch spends on a record, beside its body.
pub const RECORD_OVERHEAD_BYTES: usize = 12;

/// Every string was held to [`MAX_STRING_BYTES`] when it came in.
pub fn put_string(out: &mut Vec<u8>, text: Option<&str>) {
    out.put_i16(text.map_or(-1, |text| text.len() as i16));
    out.put_slice(text.unwrap_or_default().as_bytes());
}

pub fn put_compact_string(out: &mut Vec<u8>, text: &str) {
    put_varint(out, text.len() + 1);
    out.put_slice(text.as_bytes());
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_i32(bytes.len() as i32);
    out.put_slice(bytes);
}

pub fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Ends a flexible structure with those of these fields that are there. Their tags ascend.
pub fn put_tagged(out: &mut Vec<u8>, fields: &[(usize, Option<&[u8]>)]) {
    let present = || fields.iter().filter_map(|(tag, field)| Some((*tag, (*field)?)));
    put_varint(out, present().count());
    for (tag, field) in present() {
        put_varint(out, tag);
        put_varint(out, field.len());
        out.put_slice(field);
    }
}

/// Each method gives `None` for input that is cut short or malformed.
pub struct Reader<'a> {
    pub rest: &'a [u8],
    pub is_flexible: bool,
}

impl<'a> Reader<'a> {
    /// Reads a value whose versions are flexible from `flexible` on, which is also the latest.
    pub fn of_value(mut value: &'a [u8], flexible: i16) -> Option<(i16, Reader<'a>)> {
        let version = value.try_get_i16().ok().filter(|it| (0..=flexible).contains(it))?;
        Some((version, Reader { rest: value, is_flexible: version == flexible }))
    }

    pub fn i16(&mut self) -> Option<i16> {
        self.rest.try_get_i16().ok()
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.rest.try_get_i32().ok()
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.rest.try_get_i64().ok()
    }

    pub fn time(&mut self) -> Option<Option<Timestamp>> {
        self.i64().map(|ms| (ms != -1).then_some(Timestamp(ms)))
    }

    pub fn varint(&mut self) -> Option<usize> {
        let mut number = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.rest.try_get_u8().ok()?;
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    /// The length of an array, or of bytes.
    pub fn count(&mut self) -> Option<usize> {
        match self.is_flexible {
            true => self.varint()?.checked_sub(1),
            false => self.i32()?.try_into().ok(),
        }
    }

    /// The length of an array that may be null, which counts as empty.
    pub fn count_or_null(&mut self) -> Option<usize> {
        match self.is_flexible {
            true => Some(self.varint()?.saturating_sub(1)),
            false => Some(self.i32()?.try_into().unwrap_or(0)),
        }
    }

    pub fn bytes(&mut self) -> Option<Bytes> {
        let len = self.count()?;
        self.rest.split_off(..len).map(Bytes::copy_from_slice)
    }

    pub fn nullable_string(&mut self) -> Option<Option<String>> {
        let len = match self.is_flexible {
            true => self.varint()?.checked_sub(1),
            false => self.rest.try_get_i16().ok()?.try_into().ok(),
        };
        let Some(len) = len else { return Some(None) };
        let text = self.rest.split_off(..len).filter(|text| text.len() <= MAX_STRING_BYTES)?;
        str::from_utf8(text).ok().map(|text| Some(text.to_owned()))
    }

    pub fn string(&mut self) -> Option<String> {
        self.nullable_string()?
    }

    /// Passes the tagged fields that end a structure, and gives the `wanted` ones that are there.
    pub fn tagged<const N: usize>(&mut self, wanted: [usize; N]) -> Option<[Option<&'a [u8]>; N]> {
        let mut found = [None; N];
        for _ in 0..if self.is_flexible { self.varint()? } else { 0 } {
            let (tag, len) = (self.varint()?, self.varint()?);
            let field = self.rest.split_off(..len)?;
            if let Some(place) = wanted.iter().position(|it| *it == tag) {
                found[place].get_or_insert(field);
            }
        }
        Some(found)
    }
}
