"""Refuse a file that is far larger than real use calls for, before it takes the memory."""

from pathlib import Path

from mdrl_scale.errors import InputError

MOST_COLUMNS = 100_000
MOST_SPARSE_COLUMNS = 1 << 24
MOST_CLASSES = 100_000
MOST_LABELS = 2000  # where a row may have several, as each row holds a cell for each
LONGEST_LINE = 1 << 24
MOST_CELL_LINES = 1000  # a quote that is open for longer may be taken for a stray
MOST_EXPANSION = 500  # unpacked bytes for each packed one
ALWAYS_UNPACKED = 1 << 28  # up to this size any expansion is allowed
LARGEST_WORKBOOK = 1 << 31


def check_columns(count: int, origin: object, most: int = MOST_COLUMNS) -> None:
    if count > most:
        raise InputError(
            f"{origin} has {count:,} columns, and the limit is {most:,}. Check that each row is "
            "one example, or store wide data as a scipy sparse .npz."
        )


def check_expansion(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED, MOST_EXPANSION * packed):
        raise InputError(
            f"{path} decompresses to over {ALWAYS_UNPACKED >> 20} MB and over {MOST_EXPANSION} "
            "times its size, which is the limit. If it is real data, store it uncompressed."
        )
