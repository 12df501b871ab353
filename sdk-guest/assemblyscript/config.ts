import { Json, JsonType } from "./json";

/** The stage's `config` table. A key that the plugin does not ask for is refused. */
export class Config {
  private asked: string[] = [];
  private message: string | null = null;

  constructor(private table: Json) {}

  json(key: string): Json | null {
    this.asked.push(key);
    return this.table.member(key);
  }

  text(key: string, fallback: string): string {
    const value = this.json(key);
    if (value && value.type != JsonType.String) this.refuse(`\`${key}\` must be a string`);
    return value ? value.toString() : fallback;
  }

  integer(key: string, fallback: i64): i64 {
    const value = this.json(key);
    if (!value) return fallback;
    const written = value.source.toString();
    const number = i64.parse(written);
    if (number.toString() != written) this.refuse(`\`${key}\` must be a whole number`);
    return number;
  }

  /** Makes `weirlog apply` fail with this message. */
  refuse(message: string): void {
    this.message = message;
  }

  /** Why the config is refused, if it is. */
  get refusal(): string | null {
    const items = this.table.items();
    for (let i = 0; i < items.length && this.message == null; i += 2) {
      const key = items[i].toString();
      if (!this.asked.includes(key)) this.refuse(`unknown key \`${key}\``);
    }
    return this.message;
  }
}
