// Write Weirlog plugins in JavaScript.
//
// A plugin is the default export of plugin.js, made with `partitioner`, `dedup`, `deadLetter`,
// `retention` or `compaction`. Its answer must depend on its input and its config alone: the broker
// may ask again, or ask another instance.
//
// `console` writes to the broker's log. Throwing anything but a `Reject` is a fault. There is no other
// Node.js or browser API, and a method may not be async.

export { bytes, equal, murmur2, normalizeUuid, partitionFor, text } from "./bytes.js";
export { compaction, configure, deadLetter, dedup, partitioner, retention } from "./plugins.js";
export { Partitions, Record, Reject } from "./values.js";
