"""Encodes and decodes any version of any API, by the schemas in Kafka's own jars.

A message is a dict with the schema's field names. Nothing here is shared with Weirlog's codec.
"""

import io
import json
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from uuid import UUID

Message = dict[str, Any]
Field = dict[str, Any]

NO_ID = UUID(int=0)
NUMBERS = {"bool": "?", "int8": "b", "int16": "h", "int32": "i", "int64": "q", "float64": "d"}
EMPTY = {"bool": False, "string": "", "bytes": b"", "records": None, "uuid": NO_ID}


@cache
def within(version: int, versions: str) -> bool:
    """Reads the schemas' ranges: `3`, `3-7`, `3+` and `none`."""
    if versions.endswith("+"):
        return version >= int(versions[:-1])
    first, _, last = versions.partition("-")
    return versions != "none" and int(first) <= version <= int(last or first)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Reader(io.BytesIO):
    """Fails on reading past the end."""

    def take(self, size: int) -> bytes:
        content = self.read(size)
        assert len(content) == size, "the message is cut short"
        return content

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f">{layout}", self.take(struct.calcsize(f">{layout}")))

    def varint(self) -> int:
        byte = self.take(1)[0]
        return byte if byte < 128 else byte & 127 | self.varint() << 7


class Protocol:
    """Every API that Kafka has, and the records of its transaction log."""

    def __init__(self, clients_jar: Path) -> None:
        jars = [clients_jar, *clients_jar.parent.glob("kafka-transaction-coordinator-*.jar")]
        self._schemas = {schema["name"]: schema for jar in jars for schema in _schemas_in(jar)}
        self.api_names: dict[int, str] = {
            schema["apiKey"]: name.removesuffix("Request")
            for name, schema in self._schemas.items()
            if schema["type"] == "request"
        }

    def encode(self, api: str, version: int, correlation_id: int, body: Message) -> bytes:
        """Leaves out the fields that the version lacks, and gives defaults to those not named."""
        schema = self._schemas[f"{api}Request"]
        codec = _Codec(version, within(version, schema["flexibleVersions"]))
        header = struct.pack(">hhih6s", schema["apiKey"], version, correlation_id, 6, b"client")
        return header + b"\0" * codec.flexible + codec.write_struct(schema["fields"], body)

    def decode(self, api: str, version: int, correlation_id: int, frame: bytes) -> Message:
        schema, reader = self._schemas[f"{api}Response"], Reader(frame)
        assert reader.unpack("i") == (correlation_id,), "the answer is to another request"
        if api == "ApiVersions" and not within(version, schema["validVersions"]):
            version = 0
        codec = _Codec(version, within(version, schema["flexibleVersions"]))
        if codec.flexible and api != "ApiVersions":
            codec.read_struct([], reader)
        body = codec.read_struct(schema["fields"], reader)
        assert not reader.read(), f"bytes follow the answer to {api} v{version}"
        return body

    def decode_stored(self, name: str, content: bytes) -> Message:
        """Reads the key or value of a coordinator's record, which begins with its version."""
        schema, reader = self._schemas[name], Reader(content)
        (version,) = reader.unpack("h")
        codec = _Codec(version, within(version, schema["flexibleVersions"]))
        fields = codec.read_struct(schema["fields"], reader)
        assert not reader.read(), f"bytes follow a {name}"
        return {"Version": version} | fields


@dataclass(frozen=True)
class _Codec:
    version: int
    flexible: bool

    def write_struct(self, fields: list[Field], message: Message) -> bytes:
        unknown = message.keys() - {field["name"] for field in fields}
        assert not unknown, f"no version has the fields {unknown}"
        plain, tagged = b"", []
        for field in self._present(fields):
            content = self._write(field, message.get(field["name"], self._default(field)))
            if "tag" not in field:
                plain += content
            elif field["name"] in message:
                tagged.append(varint(field["tag"]) + varint(len(content)) + content)
        return plain + varint(len(tagged)) + b"".join(sorted(tagged)) if self.flexible else plain

    def read_struct(self, fields: list[Field], reader: Reader) -> Message:
        present = self._present(fields)
        message = {
            field["name"]: self._default(field) if "tag" in field else self._read(field, reader)
            for field in present
        }
        for _ in range(reader.varint() if self.flexible else 0):
            tag, content = reader.varint(), Reader(reader.take(reader.varint()))
            if known := next((field for field in present if field.get("tag") == tag), None):
                message[known["name"]] = self._read(known, content)
            else:  # A client would skip it, but it is a difference all the same.
                message[f"Tag{tag}"] = content.read().hex()
        return message

    def _present(self, fields: list[Field]) -> list[Field]:
        return [
            it for it in fields if within(self.version, it.get("versions") or it["taggedVersions"])
        ]

    def _is_nullable(self, field: Field) -> bool:
        return within(self.version, field.get("nullableVersions", "none"))

    def _default(self, field: Field) -> object:
        kind, stated = field["type"], str(field.get("default", "")).lower()
        if stated == "null":
            return None
        if kind.startswith("[]"):
            return []
        if "fields" in field:
            return {each["name"]: self._default(each) for each in self._present(field["fields"])}
        if kind == "bool":
            return stated == "true"
        return EMPTY[kind] if kind in EMPTY else int(stated or "0", 0)

    def _write(self, field: Field, value: Any) -> bytes:  # noqa: ANN401 (the schema has its type)
        kind = field["type"]
        if kind in NUMBERS:
            return struct.pack(f">{NUMBERS[kind]}", value)
        if kind == "uuid":
            return bytes(value.bytes)
        if kind.startswith("[]"):
            content = b"".join(self._write(_element(field), each) for each in value or [])
        elif "fields" in field:
            if value is None:
                return b"\xff"
            return b"\1" * self._is_nullable(field) + self.write_struct(field["fields"], value)
        else:
            value = value.encode() if isinstance(value, str) else value
            content = value or b""
        length = -1 if value is None else len(value)
        if self.flexible:
            return varint(length + 1) + content
        return struct.pack(">h" if kind == "string" else ">i", length) + content

    def _read(self, field: Field, reader: Reader) -> object:
        kind = field["type"]
        if kind in NUMBERS:
            return reader.unpack(NUMBERS[kind])[0]
        if kind == "uuid":
            return UUID(bytes=reader.take(16))
        if "fields" in field and not kind.startswith("[]"):
            is_null = self._is_nullable(field) and reader.unpack("b") == (-1,)
            return None if is_null else self.read_struct(field["fields"], reader)
        if self.flexible:
            length = reader.varint() - 1
        else:
            (length,) = reader.unpack("h" if kind == "string" else "i")
        if length < 0:
            assert self._is_nullable(field), f"{field['name']} may not be null in this version"
            return None
        if kind.startswith("[]"):
            return [self._read(_element(field), reader) for _ in range(length)]
        return reader.take(length).decode() if kind == "string" else reader.take(length)


def _element(array: Field) -> Field:
    return {**array, "type": array["type"].removeprefix("[]"), "nullableVersions": "none"}


def _schemas_in(jar: Path) -> Iterator[Field]:
    with zipfile.ZipFile(jar) as archive:
        for name in archive.namelist():
            if name.endswith(".json"):
                schema = json.loads(re.sub(r"(?m)^\s*//.*", "", archive.read(name).decode()))
                _inline_common_structs(schema)
                yield schema


def _inline_common_structs(schema: Field) -> None:
    """A struct that several fields share is defined apart from them."""
    common = {each["name"]: each["fields"] for each in schema.get("commonStructs", [])}
    for fields in (schema.get("fields", []), *common.values()):
        for field in fields:
            if shared := common.get(field["type"].removeprefix("[]")):
                field["fields"] = shared
