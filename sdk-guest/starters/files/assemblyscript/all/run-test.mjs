// AssemblyScript compiles only to WebAssembly, so Node runs the test. A failed assert traps.

import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const wasi = new WASI({ version: "preview1" });
const test = await WebAssembly.instantiate(readFileSync("build/test.wasm"), wasi.getImportObject());
wasi.initialize(test.instance);
