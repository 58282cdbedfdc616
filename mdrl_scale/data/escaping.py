"""Keep text from running as a formula in a spreadsheet, in a way that can be undone."""

import pyarrow as pa
import pyarrow.compute as pc

# Text that only looks escaped is escaped again, so that one apostrophe always comes off.
_RISKY = r"'*(?:\s*[=+\-@＝＋－＠]| *[\t\r\n])"
_PLAIN_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"


def escaped(cells: pa.Array) -> pa.Array:
    risky = pc.match_substring_regex(cells, f"^{_RISKY}")
    if not pc.any(risky).as_py():
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _PLAIN_NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def unescaped(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, f"^'({_RISKY})", r"\1")
