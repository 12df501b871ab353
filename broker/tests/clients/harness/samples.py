"""The conformance suite's inputs: timestamps, each with its record."""

import gzip
import json
import random
from collections.abc import Iterator
from itertools import product

from harness import dns
from harness.records import Headers, Record

Sample = list[tuple[int, Record]]

QUAKES = dns.DATA.with_name("earthquakes.jsonl")
UUID = b"6f1c2a9e-83b4-4d57-9a0e-5c7d1b2f3a41"
KEYS = [None, b"", b"\x00", b"ci", b"c", b"ci\x00", b"\xff\xfe\x80", "clé".encode(), b"\xff" * 7]
IDS = [
    *(None, b"", b"\xff\x00", b"x" * 256),
    *(UUID, UUID.upper(), b"{%s}" % UUID.upper(), UUID.replace(b"-", b"")),
    *(b"{%s}" % UUID.replace(b"-", b""), b"{" + UUID.upper(), UUID.upper().replace(b"-", b"", 1)),
    *(UUID.upper().replace(b"A", b"G"), UUID.upper().replace(b"-", b"\r"), UUID.upper() + b"\n"),
]
VALUES = [
    *(None, b"", b" ", b"\xff\xfe", b"null", b"[1]", b'"nst"', b"{}", b"{} {}", b'{"nst": 1,}'),
    *(b'{"nst": NaN}', b'{"nst": -Infinity}'),
    *(b'{"nst": null}', b'{"nst": 1, "nst": null}', b'{"nst": null, "nst": false}'),
    *(
        rb'{"n\u0073t": 0}',
        b'{"a": {"nst": 1}}',
        b' {\r\n"nst"\t: [ ] } ',
        b'\xef\xbb\xbf{"nst": 1}',
    ),
    *(b'{"nst": "%s"}' % it for it in (b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80")),
    *(b'{"nst": "%s"}' % it for it in ("é€😀".encode(), rb"\ud83d\ude00", rb"\x", rb"\u12", b"\n")),
]
DOCUMENT = '{"a": [1, -0.5e+2, {"b": "é\\n€"}, true, null], "nst": {"c": []}}'.encode()


def edges() -> Sample:
    headers: list[Headers] = [(), (("", b""),), (("i", b"1"), ("id2", b"2"))]
    headers += [(("id", it),) for it in IDS]
    headers += [(("id", one), ("x", None), ("id", two)) for one, two in product(IDS[:3], repeat=2)]
    records = [Record(key=key, value=b"{}", headers=it) for key, it in product(KEYS, headers)]
    records += [Record(key=key, value=value) for key, value in product(KEYS[:2], VALUES)]
    records += [Record(key=b"large", value=value) for value in _large_values()]
    records += [Record(value=value) for value in _damaged_documents()]
    return [(2**40 + 1000 * at * (-1) ** at, record) for at, record in enumerate(records)]


def _large_values() -> Iterator[bytes]:
    size = 2**20
    yield random.Random(1).randbytes(size)
    yield b'{"pad": "%s", "nst": 1}' % (b"x" * (size - 21))
    yield json.dumps({f"field {n}": [n, "text"] for n in range(37_000)}).encode().ljust(size)


def _damaged_documents() -> Iterator[bytes]:
    """Two SDKs have a JSON reader of their own."""
    for at in range(len(DOCUMENT)):
        yield DOCUMENT[: at + 1]
        for byte in [b"", *(bytes([it]) for it in b'",:]}0.-\\ \x80')]:
            yield DOCUMENT[:at] + byte + DOCUMENT[at + 1 :]


def shared_data() -> Sample:
    """Both files. A value is a DNS event or an earthquake's properties."""
    sample = []
    for line in QUAKES.read_bytes().splitlines():
        quake = json.loads(line)
        about = quake["properties"]
        key, value = about["net"].encode(), json.dumps(about).encode()
        record = Record(key=key, value=value, headers=(("id", quake["id"].encode()),))
        sample.append((about["time"], record))
    for at, line in enumerate(gzip.decompress(dns.DATA.read_bytes()).splitlines()):
        event = json.loads(line)
        headers = (("id", event["uid"].encode()),) if "query" in event else ()
        sample.append(
            (2**41 + at, Record(key=event["id.orig_h"].encode(), value=line, headers=headers))
        )
    return sample
