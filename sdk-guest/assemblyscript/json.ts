// Reads JSON in place, with no tree.

import { Bytes } from "./bytes";
import { hexValue } from "./keys";

const MAX_DEPTH = 127;
const BAD = -1;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const WRITTEN = '"\\/bfnrt';
const MEANT = '"\\/\b\f\n\r\t';

export enum JsonType {
  Null,
  Boolean,
  Number,
  String,
  Array,
  Object,
}

/** A value inside a document that has been checked. */
export class Json {
  /** `source` is the value as it is written. */
  private constructor(readonly source: Bytes) {}

  /** Null unless all of `document` is JSON in UTF-8, nested at most 127 deep. */
  static parse(document: Bytes): Json | null {
    const begin = skipSpace(document, 0);
    const end = skipValue(document, begin, 0);
    return skipSpace(document, end) == document.length
      ? new Json(document.slice(begin, end))
      : null;
  }

  get type(): JsonType {
    const first = this.source.at(0);
    if (first == 0x7b) return JsonType.Object;
    if (first == 0x5b) return JsonType.Array;
    if (first == QUOTE) return JsonType.String;
    if (first == 0x6e) return JsonType.Null;
    return first == 0x74 || first == 0x66 ? JsonType.Boolean : JsonType.Number;
  }

  /** An array's items, or an object's names and values in turn. */
  items(): Json[] {
    const items: Json[] = [];
    const text = this.source;
    // What comes before an item is one byte: a bracket, a comma or a colon.
    for (let mark = 0; this.type >= JsonType.Array;) {
      const begin = skipSpace(text, mark + 1);
      const end = skipValue(text, begin, 0);
      if (end == BAD) break;
      items.push(new Json(text.slice(begin, end)));
      mark = skipSpace(text, end);
    }
    return items;
  }

  /** The last member of that name, if this is an object that has one. */
  member(name: string): Json | null {
    const items = this.items();
    for (let i = items.length - 2; i >= 0 && this.type == JsonType.Object; i -= 2) {
      if (items[i].toString() == name) return items[i + 1];
    }
    return null;
  }

  /** A string's unescaped text, or any other value as it is written. */
  toString(): string {
    const text = this.source;
    if (this.type != JsonType.String) return text.toString();
    const pieces: string[] = [];
    let begin = 1;
    for (let at = 1; at < text.length; at++) {
      if (text.at(at) != BACKSLASH) continue;
      const simple = simpleEscape(text, at);
      pieces.push(text.slice(begin, at).toString());
      pieces.push(simple == BAD ? String.fromCharCode(unitAt(text, at)) : MEANT.charAt(simple));
      at += simple == BAD ? 5 : 1;
      begin = at + 1;
    }
    return pieces.join("") + text.slice(begin, text.length - 1).toString();
  }
}

// A `skip` function takes the position at which its piece begins, and gives the one just after it.
// It gives BAD if the piece is malformed, or if it is given BAD.

function skipSpace(text: Bytes, at: i32): i32 {
  let byte = text.at(at);
  while (byte == 0x20 || byte == 0x0a || byte == 0x0d || byte == 0x09) byte = text.at(++at);
  return at;
}

function skipWord(text: Bytes, at: i32, word: string): i32 {
  for (let i = 0; i < word.length; i++) {
    if (text.at(at++) != word.charCodeAt(i)) return BAD;
  }
  return at;
}

function skipDigits(text: Bytes, first: i32): i32 {
  let at = first;
  while (text.at(at) >= 0x30 && text.at(at) <= 0x39) at++;
  return at > first ? at : BAD;
}

function skipNumber(text: Bytes, at: i32): i32 {
  if (text.at(at) == 0x2d) at++;
  at = text.at(at) == 0x30 ? at + 1 : skipDigits(text, at);
  if (text.at(at) == 0x2e) at = skipDigits(text, at + 1);
  if ((text.at(at) | 0x20) != 0x65) return at;
  const sign = text.at(at + 1);
  return skipDigits(text, at + (sign == 0x2b || sign == 0x2d ? 2 : 1));
}

function simpleEscape(text: Bytes, at: i32): i32 {
  return WRITTEN.indexOf(String.fromCharCode(text.at(at + 1)));
}

/** The UTF-16 unit that is escaped at `at`, or BAD. */
function unitAt(text: Bytes, at: i32): i32 {
  let unit = skipWord(text, at, "\\u") == BAD ? BAD : 0;
  for (let i = 2; i < 6 && unit != BAD; i++) unit = (unit << 4) | hexValue(text.at(at + i));
  return unit;
}

/** Half of a surrogate pair is malformed. */
function skipEscape(text: Bytes, at: i32): i32 {
  if (simpleEscape(text, at) != BAD) return at + 2;
  const unit = unitAt(text, at);
  if (unit >> 10 == 0xd800 >> 10) return unitAt(text, at + 6) >> 10 == 0xdc00 >> 10 ? at + 12 : BAD;
  return unit == BAD || unit >> 10 == 0xdc00 >> 10 ? BAD : at + 6;
}

function skipMultibyte(text: Bytes, at: i32): i32 {
  const first = text.at(at);
  const more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1;
  let character = first & (0x3f >> more);
  for (let i = 1; i <= more; i++) {
    if (text.at(at + i) >> 6 != 2) return BAD;
    character = (character << 6) | (text.at(at + i) & 0x3f);
  }
  const least = more == 1 ? 0x80 : more == 2 ? 0x800 : 0x10000;
  const exists = character >= least && character <= 0x10ffff && character >> 11 != 0xd800 >> 11;
  return first >= 0xc0 && first < 0xf8 && exists ? at + 1 + more : BAD;
}

function skipString(text: Bytes, at: i32): i32 {
  at = skipWord(text, at, '"');
  for (let byte = text.at(at); byte >= 0x20 && byte != QUOTE; byte = text.at(at)) {
    if (byte == BACKSLASH) at = skipEscape(text, at);
    else at = byte < 0x80 ? at + 1 : skipMultibyte(text, at);
  }
  return skipWord(text, at, '"');
}

function skipValue(text: Bytes, at: i32, depth: i32): i32 {
  const first = text.at(at);
  if (first == QUOTE) return skipString(text, at);
  if (first == 0x74) return skipWord(text, at, "true");
  if (first == 0x66) return skipWord(text, at, "false");
  if (first == 0x6e) return skipWord(text, at, "null");
  if (first != 0x7b && first != 0x5b) return skipNumber(text, at);
  if (depth == MAX_DEPTH) return BAD;
  const close = first == 0x7b ? "}" : "]";
  at = skipSpace(text, at + 1);
  for (let hasMore = skipWord(text, at, close) == BAD; hasMore;) {
    if (first == 0x7b) at = skipWord(text, skipSpace(text, skipString(text, at)), ":");
    at = skipSpace(text, skipValue(text, skipSpace(text, at), depth + 1));
    hasMore = text.at(at) == 0x2c;
    if (hasMore) at = skipSpace(text, at + 1);
  }
  return skipWord(text, at, close);
}
