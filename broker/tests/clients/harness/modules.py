"""Plugins that share no code with the bundled ones."""

from wasmtime import wat2wasm

# A dedup plugin, whose id is the value of a record's first header.
FIRST_HEADER = """
  (memory (export "memory") 1)
  (func (export "weirlog_v1_kind") (result i32) (i32.const 2))
  (func (export "weirlog_v1_buffer") (param $size i32) (result i32)
    (i32.shl (memory.grow (i32.add (i32.shr_u (local.get $size) (i32.const 16)) (i32.const 1)))
             (i32.const 16)))
  (func (export "weirlog_v1_configure") (param i32 i32 i32) (result i32) (i32.const 4))
  (func (export "weirlog_v1_call") (param $call i32)
    (local $record i32) (local $verdict i32) (local $left i32)
    (local.set $record (i32.load offset=8 (local.get $call)))
    (local.set $left (i32.load offset=12 (local.get $call)))
    (local.set $verdict (i32.load offset=20 (local.get $call)))
    (loop $next
      (i32.store (local.get $verdict) (i32.const 4))
      (i64.store offset=8 (local.get $verdict)
        (i64.load offset=8 (i32.load offset=16 (local.get $record))))
      (local.set $record (i32.add (local.get $record) (i32.load offset=16 (local.get $call))))
      (local.set $verdict (i32.add (local.get $verdict) (i32.load offset=28 (local.get $call))))
      (br_if $next (local.tee $left (i32.sub (local.get $left) (i32.const 1))))))
"""
TRAPPING_COMPACTION = """(module (memory (export "memory") 4)
  (func (export "weirlog_v1_kind") (result i32) (i32.const 5))
  (func (export "weirlog_v1_buffer") (param i32) (result i32) (i32.const 8))
  (func (export "weirlog_v1_configure") (param i32 i32 i32) (result i32) (i32.const 0))
  (func (export "weirlog_v1_call") (param i32) unreachable))
"""
LOOPING_DEDUP = TRAPPING_COMPACTION.replace("const 5", "const 2").replace(
    "unreachable", "(loop (br 0))"
)
BALLAST_STEP = """
  (if (i32.load offset={at} (local.get 0))
    (then (local.set 0 (i32.mul (i32.xor (local.get 0) (i32.const {salt})) (i32.const {at})))))
"""
STEPS_IN_A_FUNCTION = 50
FUNCTION_BYTES = 1000


def trapping_compaction() -> bytes:
    return bytes(wat2wasm(TRAPPING_COMPACTION))


def trapping_dedup() -> bytes:
    return bytes(wat2wasm(TRAPPING_COMPACTION.replace("const 5", "const 2")))


def looping_dedup() -> bytes:
    return bytes(wat2wasm(LOOPING_DEDUP))


def first_header(salt: int = 0, size_bytes: int = 0) -> bytes:
    """Each salt gives another module. It is padded with code, all of which must be compiled."""

    def ballast(number: int) -> str:
        places = range(number, number + STEPS_IN_A_FUNCTION)
        steps = "".join(BALLAST_STEP.format(at=at, salt=salt) for at in places)
        return f'(func (export "f{number}") (param i32) (result i32) {steps} (local.get 0))'

    functions = "".join(map(ballast, range(1 + size_bytes // FUNCTION_BYTES)))
    return bytes(wat2wasm(f"(module {FIRST_HEADER} {functions})"))
