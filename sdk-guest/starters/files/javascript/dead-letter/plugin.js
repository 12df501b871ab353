// Accepts JSON objects that have a field, and sends unreadable values to a topic of their own.

import { Reject, deadLetter, text } from "./sdk/index.js";

const UNREADABLE = "the value is not a JSON object";

export default deadLetter({
  config: { required: "customer" },
  fields: ["value"],

  check({ value }) {
    if (value === null) return "accept";
    if (value.length === 0) return "drop";
    let object;
    try {
      object = JSON.parse(text(value));
    } catch {
      throw new Reject(UNREADABLE);
    }
    if (typeof object !== "object" || !object || Array.isArray(object))
      throw new Reject(UNREADABLE);
    const { required } = this.config;
    if (Object.hasOwn(object, required) && object[required] !== null) return "accept";
    throw new Reject(`the field ${required} is missing`);
  },

  route(_record, { stage, reason }, topics) {
    return stage === "dead-letter" && reason === UNREADABLE ? topics.length - 1 : 0;
  },
});
