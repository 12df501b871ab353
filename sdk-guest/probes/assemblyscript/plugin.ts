import { Bytes, Config, DeadLetter, Record, Verdict, log, murmur2 } from "./sdk";

// It calls itself so that it is not inlined.
function explode(offset: i64): i64 {
  if (offset < 0) throw new Error(`boom at ${offset}`);
  return explode(offset - 1) * explode(offset - 2);
}

function describe(bytes: Bytes | null): string {
  if (!bytes) return "null";
  return `${bytes.length}/${murmur2(bytes.slice(max(bytes.length - 64, 0), bytes.length))}`;
}

export class Plugin extends DeadLetter {
  private word: string = "";

  configure(config: Config): void {
    this.word = config.text("word", "");
  }

  check(record: Record): Verdict {
    const key = record.key;
    if (key && key.equals(Bytes.of("panic"))) explode(record.offset);
    if (key && key.equals(Bytes.of("log"))) log(this.word);
    let text = `${record.timestampMs} ${record.offset} ${record.seed}`;
    text += ` ${describe(key)}=${describe(record.value)}`;
    for (let i = 0; i < record.headers.length; i++) {
      text += ` ${describe(record.headers[i].key)}=${describe(record.headers[i].value)}`;
    }
    return Verdict.reject(text);
  }
}
