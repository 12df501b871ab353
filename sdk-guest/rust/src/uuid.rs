//! The normal form of a UUID, so that every spelling of one is the same id.

use std::borrow::Cow;

/// Where the normal form has its hyphens.
const HYPHENS: [usize; 4] = [8, 13, 18, 23];

/// Spells a UUID in lower case with hyphens, and leaves anything else as it is.
///
/// A UUID is 32 hexadecimal digits in any letter case, with all four hyphens or none, with or
/// without braces.
pub fn normalize_uuid(id: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    match respell(&id) {
        Some(normal) => normal.into(),
        None => id,
    }
}

/// The normal form, if `id` is a UUID in another.
fn respell(id: &[u8]) -> Option<Vec<u8>> {
    let bare = match id {
        [b'{', bare @ .., b'}'] => bare,
        _ => id,
    };
    // Spares the usual id, which is normal already, the work below.
    if id.try_into().is_ok_and(has_no_capitals) {
        return None;
    }
    let groups = match bare.len() {
        32 => [0..8, 8..12, 12..16, 16..20, 20..32],
        36 if HYPHENS.iter().all(|&at| bare[at] == b'-') => [0..8, 9..13, 14..18, 19..23, 24..36],
        _ => return None,
    }
    .map(|range| &bare[range]);
    let is_hex = groups.iter().all(|group| group.iter().all(u8::is_ascii_hexdigit));
    is_hex.then(|| {
        let mut normal = groups.join(&b'-');
        normal.make_ascii_lowercase();
        normal
    })
}

/// Looks at eight bytes at a time, and takes a few other signs for capitals too.
fn has_no_capitals(id: &[u8; 36]) -> bool {
    let word = |at: usize| id[at..].first_chunk().copied().map_or(0, u64::from_le_bytes);
    let capitals = |at| word(at) & !(word(at) << 1) & u64::from_le_bytes([0x40; 8]);
    capitals(0) | capitals(8) | capitals(16) | capitals(24) | capitals(28) == 0
}
