//! Kafka's key hash. A key lands here exactly where the Java client puts it.

/// MurmurHash2 with Kafka's seed.
#[inline]
pub fn murmur2(bytes: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const M: u32 = 0x5bd1_e995;

    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ bytes.len() as u32;
    for &word in words {
        let word = u32::from_le_bytes(word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (word ^ (word >> 24)).wrapping_mul(M);
    }
    hash = match *tail {
        [a] => (hash ^ u32::from(a)).wrapping_mul(M),
        [a, b] => (hash ^ u32::from_le_bytes([a, b, 0, 0])).wrapping_mul(M),
        [a, b, c] => (hash ^ u32::from_le_bytes([a, b, c, 0])).wrapping_mul(M),
        _ => hash,
    };
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    hash ^ (hash >> 15)
}

/// The partition that the Java client picks for `key`. A count of zero is taken as one.
#[inline]
pub fn partition_for(key: &[u8], partitions: u32) -> u32 {
    (murmur2(key) & 0x7fff_ffff) % partitions.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_the_java_clients() {
        for (key, hash) in [
            ("", 275_646_681),
            ("21", -973_932_308),
            ("abc", 479_470_107),
            ("foobar", -790_332_482),
            ("a-little-bit-long-string", -985_981_536),
            ("a-little-bit-longer-string", -1_486_304_829),
        ] {
            assert_eq!(murmur2(key.as_bytes()) as i32, hash, "{key:?}");
        }
    }

    #[test]
    fn a_negative_hash_loses_its_sign_bit_and_is_not_negated() {
        assert_eq!(partition_for(b"21", 1000), 340);
    }
}
