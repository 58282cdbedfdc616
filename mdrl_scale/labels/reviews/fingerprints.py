"""Define the fingerprint that a review keeps of each row, and how it is written in one cell."""

import base64
import re
from dataclasses import dataclass, field

TAG_BITS, HASH_BITS = 24, 48
_PART_BYTES = (TAG_BITS + HASH_BITS) // 8
_PARTS = r"((?:[\w-]{12})*)"
_CELL = re.compile(r"r(\d+)\.(\d+)\.(\w+)\.(\d+)\.(\d+)\.(\d+)\." rf"{_PARTS}\.{_PARTS}", re.ASCII)


@dataclass(frozen=True)
class Fingerprint:
    """Where a row was when it was asked about, and a hash of each part of its content.

    A part is a column or a set of columns, and is known by a tag made from their names. The
    counts are 0 where they were not recorded.
    """

    row: int
    rows: int = 0  # of the data
    key: str = ""  # of the data's features, which shows at once that nothing has changed
    alike: int = 0  # rows with the same `features`, counting this one
    copies: int = 0  # those among them that have the same `others` too
    place: int = 0  # of this row among its copies
    features: dict[int, int] = field(default_factory=dict)  # these identify the row
    others: dict[int, int] = field(default_factory=dict)  # these only tell alike rows apart

    def as_cell(self) -> str:
        """Spell it with a letter first and no delimiter, so that a spreadsheet leaves it alone."""
        head = self.row, self.rows, self.key, self.alike, self.copies, self.place
        return "r" + ".".join([*map(str, head), _packed(self.features), _packed(self.others)])

    @classmethod
    def from_cell(cls, cell: object) -> "Fingerprint | None":
        """Read what `as_cell` wrote. Anything else gives None."""
        if not (found := _CELL.fullmatch(str(cell).strip())):
            return None
        row, rows, key, alike, copies, place, features, others = found.groups()
        counts = int(alike), int(copies), int(place)
        return cls(int(row), int(rows), key, *counts, _unpacked(features), _unpacked(others))


def _packed(parts: dict[int, int]) -> str:
    data = ((tag << HASH_BITS | value).to_bytes(_PART_BYTES) for tag, value in parts.items())
    return base64.urlsafe_b64encode(b"".join(data)).decode()


def _unpacked(text: str) -> dict[int, int]:
    data = base64.urlsafe_b64decode(text)
    parts = (data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES))
    return dict(divmod(int.from_bytes(part), 1 << HASH_BITS) for part in parts)
