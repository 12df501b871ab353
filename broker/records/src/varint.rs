//! Kafka's zigzag variable-length integers, and the byte strings that they prefix.

/// Takes a number off the front of `input`.
#[inline]
pub fn take(input: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0u64;
    for (index, byte) in input.iter().take(10).enumerate() {
        zigzag |= u64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            *input = &input[index + 1..];
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}

/// Takes a number that Kafka reads as 32 bits. A longer spelling would break its consumers.
#[inline]
pub(crate) fn take_i32(input: &mut &[u8]) -> Option<i32> {
    let before = input.len();
    let number = take(input)?;
    i32::try_from(number).ok().filter(|_| before - input.len() <= 5)
}

/// Takes a length and that many bytes. A length of -1 is null.
#[inline]
pub(crate) fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take_i32(input)? {
        -1 => Some(None),
        len => input.split_off(..usize::try_from(len).ok()?).map(Some),
    }
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline]
pub(crate) fn put(out: &mut Vec<u8>, number: i64) {
    let mut rest = zigzag(number);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// How many bytes `put` writes.
pub(crate) fn len(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}
