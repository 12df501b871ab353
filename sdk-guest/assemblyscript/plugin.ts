import { Bytes } from "./bytes";
import { Config } from "./config";
import { Json } from "./json";
import { Log, Partitions, Record, Rejection } from "./types";
import { Verdict } from "./verdict";

/** The parts of a record, to be joined with `|`. */
export enum Fields {
  None = 0,
  Key = 1,
  Value = 2,
  Headers = 4,
  All = 7,
}

export abstract class Base {
  /** The parts of a record that it reads. The others are null, and fewer are faster. */
  fields(): Fields {
    return Fields.All;
  }

  /** Reads the config, once. */
  configure(_config: Config): void {}
}

/** Chooses each record's partition. */
export abstract class Partitioner extends Base {
  abstract place(record: Record, partitions: Partitions): Verdict;
}

/** Derives the id by which the broker finds duplicates. */
export abstract class Dedup extends Base {
  abstract id(record: Record): Verdict;
}

/** Validates records, and routes the dead letters of every stage. */
export abstract class DeadLetter extends Base {
  abstract check(record: Record): Verdict;

  /** The index in `topics` of the one that gets this dead letter. */
  route(_record: Record, _rejection: Rejection, _topics: string[]): i32 {
    return 0;
  }
}

/** Chooses where each partition's log starts. */
export abstract class Retention extends Base {
  abstract start(log: Log): Verdict;
}

/** Decides which records outlive compaction. */
export abstract class Compaction extends Base {
  abstract standing(record: Record): Verdict;
}

/** Gives a plugin its config as the broker does, for tests. Gives the refusal, or null. */
export function configure(plugin: Base, json: string): string | null {
  const table = Json.parse(Bytes.of(json));
  if (!table) return "the config is not JSON";
  const config = new Config(table);
  plugin.configure(config);
  return config.refusal;
}
