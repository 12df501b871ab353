// The id is the header in its normal form.

import { Plugin } from "./plugin";
import { Bytes, Header, Record, configure } from "./sdk";

const plugin = new Plugin();
assert(configure(plugin, '{"header": "guid"}') == null);

const record = new Record();
assert(plugin.id(record).toString() == "reject the header guid is missing");
record.headers.push(new Header(Bytes.of("guid"), Bytes.of("6F1C2A9E83B44D579A0E5C7D1B2F3A41")));
assert(plugin.id(record).toString() == "id 6f1c2a9e-83b4-4d57-9a0e-5c7d1b2f3a41");
