import { Bytes } from "./bytes";

const M: u32 = 0x5bd1e995;
const HYPHEN = 0x2d;

/** The hash that Kafka's Java client applies to keys. */
export function murmur2(bytes: Bytes): u32 {
  return hashAt(bytes.start, bytes.length);
}

/** The partition that the Java client picks for `key`. A count of 0 is taken as 1. */
export function partitionFor(key: Bytes, count: u32): u32 {
  return (hashAt(key.start, key.length) & 0x7fffffff) % max<u32>(count, 1);
}

function hashAt(at: usize, length: u32): u32 {
  let hash: u32 = 0x9747b28c ^ length;
  const end = at + (length & ~3);
  if (at < end) {
    do {
      const word = load<u32>(at) * M;
      hash = (hash * M) ^ ((word ^ (word >> 24)) * M);
    } while ((at += 4) < end);
  }
  // The allocator ends the memory with a word of its own, so this load is never beyond it.
  if (length & 3) hash = (hash ^ (load<u32>(at) & ~(-1 << (length << 3)))) * M;
  hash = (hash ^ (hash >> 13)) * M;
  return hash ^ (hash >> 15);
}

/** The worth of a hexadecimal digit, or -1. */
export function hexValue(byte: i32): i32 {
  if (byte >= 0x30 && byte <= 0x39) return byte - 0x30;
  const letter = byte | 0x20;
  return letter >= 0x61 && letter <= 0x66 ? letter - 0x61 + 10 : -1;
}

/**
 * Spells a UUID in lower case with hyphens, and leaves anything else as it is. A UUID is 32
 * hexadecimal digits, with all four hyphens or none, with or without braces.
 */
export function normalizeUuid(id: Bytes): Bytes {
  let from = id.at(0) == 0x7b && id.at(id.length - 1) == 0x7d ? 1 : 0;
  const length = id.length - 2 * from;
  if (length != 32 && length != 36) return id;
  const normal = Bytes.wrap(new ArrayBuffer(36));
  for (let to = 0; to < 36; to++) {
    let byte = HYPHEN;
    if (to != 8 && to != 13 && to != 18 && to != 23) {
      byte = id.at(from++);
      if (hexValue(byte) < 0) return id;
    } else if (length == 36 && id.at(from++) != HYPHEN) {
      return id;
    }
    store<u8>(normal.start + to, byte | 0x20);
  }
  return normal;
}
