// Converting, comparing and hashing bytes.

// The engine has no TextEncoder, but its URI functions speak UTF-8.

/** A call takes only so many arguments. */
const CHUNK = 8192;
const M = 0x5bd1e995;
const UUID = /^([\da-f]{8})(-?)([\da-f]{4})\2([\da-f]{4})\2([\da-f]{4})\2([\da-f]{12})$/i;

/** @type {(string: string) => Uint8Array} */
function encode(string) {
  const binary = unescape(encodeURIComponent(string.toWellFormed()));
  const data = new Uint8Array(binary.length);
  for (let at = 0; at < data.length; at++) data[at] = binary.charCodeAt(at);
  return data;
}

/**
 * The UTF-8 of a string. Bytes are given back as they are.
 * @param {string | Uint8Array} data
 * @returns {Uint8Array}
 */
export function bytes(data) {
  if (typeof data === "string") return encode(data);
  if (data instanceof Uint8Array) return data;
  throw new TypeError(`expected a string or a Uint8Array, and got ${data}`);
}

/**
 * Throws a URIError unless `data` is UTF-8.
 * @param {Uint8Array} data
 * @returns {string}
 */
export function text(data) {
  let binary = "";
  for (let at = 0; at < data.length; at += CHUNK) {
    binary += String.fromCharCode(...data.subarray(at, at + CHUNK));
  }
  return decodeURIComponent(escape(binary));
}

/**
 * @param {string | Uint8Array} one
 * @param {string | Uint8Array} other
 * @returns {boolean}
 */
export function equal(one, other) {
  const left = bytes(one);
  const right = bytes(other);
  return left.length === right.length && left.every((byte, at) => byte === right[at]);
}

/**
 * The hash that Kafka's Java client applies to keys, without a sign.
 * @param {string | Uint8Array} key
 * @returns {number}
 */
export function murmur2(key) {
  const data = bytes(key);
  const tail = data.length & ~3;
  let hash = 0x9747b28c ^ data.length;
  for (let at = 0; at < tail; at += 4) {
    const plain = data[at] | (data[at + 1] << 8) | (data[at + 2] << 16) | (data[at + 3] << 24);
    const word = Math.imul(plain, M);
    hash = Math.imul(hash, M) ^ Math.imul(word ^ (word >>> 24), M);
  }
  for (let at = tail; at < data.length; at++) hash ^= data[at] << (8 * (at - tail));
  if (tail < data.length) hash = Math.imul(hash, M);
  hash = Math.imul(hash ^ (hash >>> 13), M);
  return (hash ^ (hash >>> 15)) >>> 0;
}

/**
 * The partition that the Java client picks for `key`. A count of 0 is taken as 1.
 * @param {string | Uint8Array} key
 * @param {number} count
 * @returns {number}
 */
export function partitionFor(key, count) {
  return (murmur2(key) & 0x7fffffff) % Math.max(count, 1);
}

/**
 * Spells a UUID in lower case with hyphens, and leaves anything else as it is. A UUID is 32
 * hexadecimal digits, with all four hyphens or none, with or without braces.
 * @param {string | Uint8Array} id
 * @returns {Uint8Array}
 */
export function normalizeUuid(id) {
  const data = bytes(id);
  if (data.length < 32 || data.length > 38) return data;
  const uuid = UUID.exec(String.fromCharCode(...data).replace(/^\{(.*)\}$/, "$1"));
  return uuid ? bytes([uuid[1], ...uuid.slice(3)].join("-").toLowerCase()) : data;
}
