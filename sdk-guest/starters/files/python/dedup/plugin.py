"""Takes each record's id from a header. Every spelling of a UUID is the same id."""

from dataclasses import dataclass

from weirlog import Dedup, Fields, Record, Reject, normalize_uuid


@dataclass
class Plugin(Dedup):
    """The stage's `config` table."""

    header: str = "id"

    fields = Fields.HEADERS

    def id(self, record: Record) -> bytes | None:
        found = record.header(self.header)
        if found is None:
            raise Reject(f"the header {self.header} is missing")
        # A producer sends an empty id to skip the check.
        return normalize_uuid(found) if found else None
