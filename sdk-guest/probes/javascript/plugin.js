import { Reject, deadLetter, equal, murmur2 } from "./sdk/index.js";

/** @type {(offset: number) => never} */
function explode(offset) {
  throw new Error(`boom at ${offset}`);
}

/** @type {(data: Uint8Array | null) => string} */
const describe = (data) => (data ? `${data.length}/${murmur2(data.subarray(-64))}` : "null");

export default deadLetter({
  config: { word: "" },

  check(record) {
    if (equal(record.key ?? "", "panic")) explode(record.offset);
    if (equal(record.key ?? "", "log")) console.log(this.config.word);
    const pairs = [record, ...record.headers].map(
      (it) => `${describe(it.key)}=${describe(it.value)}`,
    );
    throw new Reject([record.timestampMs, record.offset, record.seed, ...pairs].join(" "));
  },
});
