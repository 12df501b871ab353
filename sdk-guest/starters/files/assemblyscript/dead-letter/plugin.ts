// Accepts JSON objects that have a field, and sends unreadable values to a topic of their own.

import { Config, DeadLetter, Fields, Json, JsonType, Kind, Record, Rejection } from "./sdk";
import { Verdict } from "./sdk";

const UNREADABLE = "the value is not a JSON object";

export class Plugin extends DeadLetter {
  private required: string = "";

  fields(): Fields {
    return Fields.Value;
  }

  configure(config: Config): void {
    this.required = config.text("required", "customer");
  }

  check(record: Record): Verdict {
    const value = record.value;
    if (!value) return Verdict.pass();
    if (value.length == 0) return Verdict.drop();
    const object = Json.parse(value);
    if (!object || object.type != JsonType.Object) return Verdict.reject(UNREADABLE);
    const field = object.member(this.required);
    if (field && field.type != JsonType.Null) return Verdict.pass();
    return Verdict.reject(`the field ${this.required} is missing`);
  }

  route(_record: Record, rejection: Rejection, topics: string[]): i32 {
    const isUnreadable = rejection.stage == Kind.DeadLetter && rejection.reason == UNREADABLE;
    return isUnreadable ? topics.length - 1 : 0;
  }
}
