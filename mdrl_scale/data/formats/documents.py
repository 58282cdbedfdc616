"""Tell text files that are a row each from the shards of a table."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.folder_files import Entry, Reader
from mdrl_scale.data.formats.foreign import refuse_foreign_format
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.text import folded

_NOTES = ("readme", "license", "licence", "copying", "citation")
_SAMPLE, _HEAD_BYTES = 7, 1 << 16
_NOT_WORDS = b"0123456789eE+-.,;|\t\r\n "


def is_document(entry: Entry) -> bool:
    stem, _, ending = entry.name.rpartition("/")[2].lower().rpartition(".")
    return ending == "txt" and stem not in _NOTES and not stem.startswith("~$")


def are_shards(entries: Sequence[Entry], settings: DataSettings, hints: Collection[str]) -> bool:
    """Say whether these .txt files are the parts of one table, going by a few of them."""
    if len(entries) < 2 or settings.header is not None or settings.delimiter is not None:
        return True
    sample = entries[:: -(-len(entries) // _SAMPLE)]
    with Reader() as reader:
        heads = [reader.read(entry, _HEAD_BYTES) for entry in sample]
    if any(head.startswith(b"__label__") for head in heads):  # fastText has a row on each line
        return True
    if sum(len(head.translate(None, _NOT_WORDS)) for head in heads) < 0.1 * sum(map(len, heads)):
        return True  # they hold numbers
    wanted = set(map(folded, hints))
    if sample[0].size is not None:  # no table is opened in an archive, so a doubt refuses it
        has_header = len({head.partition(b"\n")[0] for head in heads}) == 1
        return not wanted & {"folder", "cls"} and (has_header or "text" not in wanted)
    columns = [_columns(entry.path, settings, hints) for entry in sample]
    counts = Counter(name for names in columns for name in names)
    shared = {name for name in counts if 2 * counts[name] > len(sample)}
    if wanted & {"folder", "cls", "text"}:  # letters may well start alike
        return bool(wanted & shared)
    words = {word for name in shared for word in name.split()}  # of a header that was not split
    if shared and (wanted & (shared | words) or 2 * len(shared) >= max(map(len, columns))):
        return True
    refuse_foreign_format(heads[0], sample[0].file)
    return False


def _columns(path: Path, settings: DataSettings, hints: Collection[str]) -> set[str]:
    """Return the file's column names if it reads as a table, and not just as lines of text."""
    try:
        table = Table([path], settings, hints)
        names = set(map(folded, table.names))
        if names & set(map(folded, hints)):
            return names
        rows = len(next(table.batches(table.names[:1], table.names[:1])).table)
    except InputError:
        return set()
    is_name = not table.headless and all(map(str.isidentifier, table.names[0].split()))
    return names if rows > 1 and (len(names) > 1 or is_name) else set()
