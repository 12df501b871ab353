import { fd_write } from "./wasi_snapshot_preview1";

/** A piece's address and length, and room for the count of bytes written. */
const PIECE = memory.data(12);

function writeLine(fd: u32, line: string): void {
  const bytes = String.UTF8.encode(line.substring(0, 1024) + "\n");
  store<usize>(PIECE, changetype<usize>(bytes));
  store<u32>(PIECE, bytes.byteLength, 4);
  fd_write(fd, PIECE, 1, PIECE + 8);
}

/** Writes a line to the broker's log. */
export function log(line: string): void {
  writeLine(1, line);
}

/** Runs for a `throw` or a failed `assert`, as asconfig.json says. */
export function panic(message: string | null, file: string | null, line: u32, column: u32): void {
  writeLine(2, `panic: ${message ? message : "failed"} (${file ? file : "?"}:${line}:${column})`);
  unreachable();
}
