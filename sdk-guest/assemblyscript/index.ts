// Write Weirlog plugins in AssemblyScript.
//
// A plugin is the class `Plugin` that plugin.ts exports, and extends Partitioner, Dedup,
// DeadLetter, Retention or Compaction. Its answer must depend on its input and its config alone:
// the broker may ask again, or ask another instance.

export { Bytes } from "./bytes";
export { Config } from "./config";
export { log } from "./console";
export { Json, JsonType } from "./json";
export { murmur2, normalizeUuid, partitionFor } from "./keys";
export { Compaction, DeadLetter, Dedup, Fields, Partitioner, Retention, configure } from "./plugin";
export { Header, Kind, Log, Partitions, Record, Rejection, Segment } from "./types";
export { Verdict } from "./verdict";
