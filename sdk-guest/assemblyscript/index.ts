// Write Weirlog plugins in AssemblyScript.
//
// A plugin extends Partitioner, Dedup, DeadLetter, Retention or Compaction, and is passed to
// `register`. Its answer must depend on its input and its config alone: the broker may ask again,
// or ask another instance.

export { Bytes } from "./bytes";
export { Config } from "./config";
export { log } from "./console";
export { Json, JsonType } from "./json";
export { murmur2, normalizeUuid, partitionFor } from "./keys";
export {
  Compaction,
  DeadLetter,
  Dedup,
  Fields,
  Partitioner,
  Retention,
  configure,
  register,
} from "./plugin";
export { Header, Kind, Log, Partitions, Record, Rejection, Segment } from "./types";
export { Verdict } from "./verdict";
