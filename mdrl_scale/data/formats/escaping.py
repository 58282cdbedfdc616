"""Keep a spreadsheet from running text or changing an id, in a way that can be undone."""

import pyarrow as pa
import pyarrow.compute as pc

# Text that only looks escaped is escaped again, so that one apostrophe always comes off.
_RISKY = r"'*(?:\s*[=+\-@＝＋－＠]| *[\t\r\n])"
_PLAIN_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
_SHORT_INTEGER = r"^(?:0|-?[1-9]\d{0,10})$"  # from 12 digits, Excel saves 1.23457E+11

# What a spreadsheet reads as a value, in English and the larger European languages.
_NUMBER = r"[ (+\-.,\p{Sc}]*\p{Nd}[\p{Nd}.,' \x{a0}]*(?:e[+-]?\d+)?[ )+\-.,:%\p{Sc}]*"
_MONTH = (
    "(?:jan(?:uary?|v)?|feb(?:ruary?)?|mar(?:ch|s)?|apr(?:il)?|ma[yi]|jun[ei]?|jul[yi]?|"
    "aug(?:ust)?|sep(?:t|tember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?|"
    "ene|fev|févr?|mär|mrz|mrt|abr|avr|mei|giu|lug|ago|ott|dic|déc)"
)
_DATE = (
    r"(?:(?:\d{1,2}[-/.]\d{1,4}|\d{4}[-/.]\d{1,2})(?:[-/.]\d{1,4})?|\d+ \d+/\d+|"
    rf"\d{{1,4}}[-/. ]*{_MONTH}(?:[-/., ]*\d{{1,4}})?|"
    rf"{_MONTH}[-/. ]*\d{{1,5}}(?:[-/, ]+\d{{1,4}})?|(?:\d+[年月日]){{2,3}})\.?"
)
_TIME = r"(?:\d+(?::\d*){1,2}(?:[.,]\d+)?(?: ?[ap]m?|[+-])?|[\d.]+(?: [ap]| ?[ap]m))"
_VALUE = rf"(?i:'* *(?:{_NUMBER}|{_DATE}(?:[ t]{_TIME})?|{_TIME}|true|false) *$)"


def escaped(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(cells, f"^{_RISKY}")
    if not pc.any(risky).as_py():
        return cells
    return _marked(cells, pc.and_not(risky, pc.match_substring_regex(cells, _PLAIN_NUMBER)))


def unescaped(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, f"^'({_RISKY})", r"\1")


def changeable(ids: pa.Array) -> pa.Array:
    """Return a mask of the ids that a spreadsheet would run, or save in another spelling."""
    read = pc.match_substring_regex(ids, f"^(?:{_RISKY}|{_VALUE})")
    return pc.and_not(read, pc.match_substring_regex(ids, _SHORT_INTEGER))


def escaped_ids(ids: pa.Array) -> pa.Array:
    return _marked(ids, changeable(ids))


def unescaped_ids(cells: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({_RISKY}|{_VALUE})", r"\1")


def _marked(cells: pa.Array, chosen: pa.Array) -> pa.Array:
    return pc.if_else(chosen, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
