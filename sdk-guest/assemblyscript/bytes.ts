/** Bytes that are read where they lie. A record's are valid only while it is being decided. */
export class Bytes {
  constructor(
    public start: usize = 0,
    public length: i32 = 0,
    /** Keeps the bytes from the collector, unless they are the host's. */
    readonly owner: ArrayBuffer | null = null,
  ) {}

  /** The UTF-8 of `text`. */
  static of(text: string): Bytes {
    return Bytes.wrap(String.UTF8.encode(text));
  }

  static wrap(buffer: ArrayBuffer): Bytes {
    return new Bytes(changetype<usize>(buffer), buffer.byteLength, buffer);
  }

  /** The byte at `index`, or -1 if there is none. */
  at(index: i32): i32 {
    return <u32>index < <u32>this.length ? <i32>load<u8>(this.start + index) : -1;
  }

  /** The same bytes from `begin` up to `end`, with no copy. */
  slice(begin: i32, end: i32): Bytes {
    assert(0 <= begin && begin <= end && end <= this.length, "the slice is out of range");
    return new Bytes(this.start + begin, end - begin, this.owner);
  }

  @inline
  equals(other: Bytes): bool {
    return this.length == other.length && memory.compare(this.start, other.start, this.length) == 0;
  }

  toString(): string {
    return String.UTF8.decodeUnsafe(this.start, this.length);
  }
}
