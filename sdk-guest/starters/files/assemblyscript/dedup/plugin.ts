// Takes each record's id from a header. Every spelling of a UUID is the same id.

import { Bytes, Config, Dedup, Fields, Record, Verdict, normalizeUuid } from "./sdk";

export class Plugin extends Dedup {
  private header: Bytes = new Bytes();

  fields(): Fields {
    return Fields.Headers;
  }

  configure(config: Config): void {
    this.header = Bytes.of(config.text("header", "id"));
  }

  id(record: Record): Verdict {
    const id = record.header(this.header);
    if (!id) return Verdict.reject(`the header ${this.header.toString()} is missing`);
    // A producer sends an empty id to skip the check.
    return id.length == 0 ? Verdict.pass() : Verdict.id(normalizeUuid(id));
  }
}
