"""Find each file's class in its path, or in the .cls file beside it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from mdrl_scale.data.formats.decoding import decode_document
from mdrl_scale.data.formats.folder_files import Entry, Reader
from mdrl_scale.text import folded

_SPLITS = {
    "train": "train|training|trn|trainval|labell?ed",
    "val": "val|valid|validate|validation|dev|eval|evaluation",
    "test": "test|testing|tst|holdout|pred|predict|prediction|inference",
    "pool": "unlabell?ed|unsorted|unsup|unsupervised|unknown",
}
_WORD = re.compile(
    "(?<![a-z])(?:{})(?:sets?|data|images|s)?(?![a-z])".format(
        "|".join(f"(?P<{kind}>{words})" for kind, words in _SPLITS.items())
    )
)
_NO_CLASS = ("images", "image", "imgs", "img", "data", "files", "all")
_FIELDS = re.compile(r"(\.[^\W\d][^./]*)+$")  # as in .input or .left, and not in 2024.05.01

Folders = list[list[str]]  # the folders above each file, from the top


def split_and_class(
    entries: Sequence[Entry], unlabelled: object
) -> tuple[list[str | None] | None, list[str | None]]:
    """Return each file's split, or None if the top folders are no splits, and its class folder.

    Files have no class in the split that `unlabelled` names, or in one such as `unsorted`.
    """
    paths = [entry.name.split("/")[:-1] for entry in entries]
    # `tar cf photos.tar photos` puts one more folder around everything.
    least = 0 if entries[0].size is not None and all(paths) else 1
    while len({path[0] for path in paths if path}) == 1 and max(map(len, paths)) > least:
        paths, least = [path[1:] for path in paths], 1
    tops = [path[0] if path else None for path in paths]
    marker = None if unlabelled is None else folded(str(unlabelled))
    if not _are_splits(paths, marker):
        return None, tops
    inner = _subfolders(paths)
    classes = {name for names in inner.values() if len(names) > 1 for name in names}
    while wrapped := {top for top, names in inner.items() if _is_wrapper(top, names, classes)}:
        paths = [path[:1] + path[2:] if path and path[0] in wrapped else path for path in paths]
        inner = _subfolders(paths)
    bare = {top for top in inner if folded(top) == marker or _split_kind(top) == "pool"}
    return tops, [path[1] if path[1:] and path[0] not in bare else None for path in paths]


def cls_files(entries: Sequence[Entry], others: Sequence[Entry]) -> list[Entry | None]:
    """Return the .cls file of each entry, from among `others`.

    One with the entry's own stem is that entry's alone. Any other serves its WebDataset sample:
    s0.cls or s0.output.cls serves s0.input.png.
    """
    exact = {_stem(one): one for one in others if one.name.lower().endswith(".cls")}
    if not exact:
        return [None] * len(entries)
    taken = set(map(_stem, entries))
    by_key = {
        (archive, key): one
        for (archive, stem), one in exact.items()
        if (archive, stem) not in taken
        for key in (_FIELDS.sub("", stem), stem)
    }

    def find(entry: Entry) -> Entry | None:
        archive, key = _stem(entry)
        found = exact.get((archive, key))
        while not found and "." in key.rpartition("/")[2]:
            key = key.rpartition(".")[0]
            found = by_key.get((archive, key))
        return found or by_key.get((archive, key))

    return list(map(find, entries))


def read_cls(
    files: Sequence[Entry | None], encoding: str | None, notes: list[str]
) -> list[str | None]:
    """Return the class that each .cls file names, and add any note on its encoding to `notes`."""
    with Reader() as reader:
        return [
            one and decode_document(reader.read(one, 1000), one.name, encoding, notes).strip()
            for one in files
        ]


def _stem(entry: Entry) -> tuple[str, str]:
    """Return the entry's archive, if it has one, and its name without the ending."""
    return "" if entry.size is None else entry.file, entry.name.rpartition(".")[0]


def _split_kind(name: str) -> str | None:
    """Return what a name such as Training, val2017 or seg_test stands for."""
    kinds = [word.lastgroup for word in _WORD.finditer(folded(name))]
    return kinds[-1] if kinds else None


def _subfolders(paths: Folders) -> dict[str, set[str]]:
    inner: dict[str, set[str]] = defaultdict(set)
    for path in filter(None, paths):
        inner[path[0]].update(path[1:2])
    return inner


def _are_splits(paths: Folders, marker: str | None) -> bool:
    """Tell splits from classes that have their names, such as train beside bus and car."""
    inner = _subfolders(paths)
    kinds = {top: _split_kind(top) or ("pool" if folded(top) == marker else None) for top in inner}
    splits = [top for top in inner if kinds[top] not in (None, "pool")]
    others = [top for top in inner if kinds[top] is None]
    has_classes = any(inner[top] for top in splits)
    if len({kinds[top] for top in splits}) > 1:
        agree = any(len(inner[one] & inner[two]) > 1 for one, two in combinations(splits, 2))
        return agree or len(others) <= (len(splits) if has_classes else 0)
    if len(splits) != 1 or len(inner[splits[0]]) < 2:
        return False
    is_train = kinds[splits[0]] == "train"
    alike = all(inner[top] <= inner[splits[0]] for top in others)
    return not others or (is_train and len(others) == 1 and alike)


def _is_wrapper(split: str, subfolders: set[str], classes: set[str]) -> bool:
    """Say whether a split's only subfolder is no class, as in test/mixed and train/train."""
    if len(subfolders) != 1 or subfolders <= classes:
        return False
    (name,) = subfolders
    is_stranger = bool(classes) and _split_kind(split) != "train"
    return is_stranger or folded(name) in _NO_CLASS or _split_kind(name) is not None
