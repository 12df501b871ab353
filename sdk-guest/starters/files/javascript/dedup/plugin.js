// Takes each record's id from a header. Every spelling of a UUID is the same id.

import { Reject, dedup, normalizeUuid } from "./sdk/index.js";

export default dedup({
  config: { header: "id" },
  fields: ["headers"],

  id(record) {
    const id = record.header(this.config.header);
    if (id === null) throw new Reject(`the header ${this.config.header} is missing`);
    // A producer sends an empty id to skip the check.
    return id.length === 0 ? null : normalizeUuid(id);
  },
});
