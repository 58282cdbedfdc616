"""A folder of images, or tar shards of them, as a table with the columns id, folder and image."""

import glob
import os
import tarfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.files import find_name, natural_order, reading, table_files
from mdrl_scale.data.formats.tables import Table, open_files
from mdrl_scale.data.formats.typed import TypedFile
from mdrl_scale.errors import InputError

ENDINGS = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".avif", ".heic", ".heif"),  # the last two are listed only to be named as unreadable
)
_PACKED = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
_SPAN = pa.struct({"path": pa.binary(), "start": pa.int64(), "size": pa.int64()})
_OUTPUT_MARKER = ".mdrl-scale"
_MORE_THAN_FIGURES = 10  # images, from which .txt and .json files beside them are only notes
_BATCH_ROWS = 1 << 16


class _Picture(NamedTuple):
    name: str  # its path within the folder or the shard
    file: str
    start: int = 0
    size: int | None = None
    cls: str | None = None  # WebDataset keeps a class in a small member beside the image


class PictureTable(Table):
    def __init__(self, origin: str, pictures: list[_Picture], settings: DataSettings) -> None:
        listing = _Listing(Path(origin), _as_table(pictures, settings.id or "id"), settings)
        self._describe([Path(origin)], listing, [1], settings)

    def complete(self, settings: DataSettings) -> DataSettings:
        """The image is all that is learnt from: the folder would give the class away."""
        for name in ("text", "features", "categorical"):
            if getattr(settings, name) is not None:
                raise InputError(
                    f"data.{name} is for a table, and {self.origin} holds images. To join the two, "
                    "give a table with a column of paths, and name that in data.image."
                )
        return replace(settings, id=self.names[0], image="image", features=["image"])


class _Listing(TypedFile):
    from_text = True  # so that the predictions come as a CSV too

    def __init__(self, path: Path, table: pa.Table, settings: DataSettings) -> None:
        super().__init__(path, settings)
        self.names, self.parsed_bytes, self._table = table.column_names, 0, table

    def _place(self, row: int) -> str:
        return f"{self.path}, {self._table[0][row]}"

    def _tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for start in range(0, len(self._table), _BATCH_ROWS):
            yield self._table.select(columns).slice(start, _BATCH_ROWS)


def open_pictures(
    settings: DataSettings, apart: Iterable[str], hints: Collection[str]
) -> PictureTable | None:
    """None if `data.path` is not of images. A table stays a table, whatever lies beside it."""
    path = Path(settings.path or "").expanduser()
    if path.is_file():
        root, files = path.parent, [path]
    elif path.is_dir():
        root, files = path, list(_walk(path))
    else:
        root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        files = [Path(name) for name in glob.glob(str(path), recursive=True)]
    images = [file for file in files if file.name.lower().endswith(ENDINGS)]
    shards = sorted((file for file in files if file.suffix.lower() == ".tar"), key=natural_order)
    packed = [file for file in files if file.name.lower().endswith(_PACKED)]
    tables = table_files(files, root, apart) if images or shards or packed else []
    asked = [hint for hint in hints if hint in ("folder", "cls", "image")]
    notes = all(file.suffix.lower() in (".txt", ".json") for file in tables)  # or captions
    if tables and (not (asked or notes) or _has_any(tables[0], asked or hints, settings)):
        return None
    loose = [_Picture(file.relative_to(root).as_posix(), str(file)) for file in images]
    loose.sort(key=lambda one: natural_order(one.name))
    pictures, others = sorted([loose, list(chain(*map(_members, shards)))], key=len, reverse=True)
    if tables and len(pictures) < (1 if asked else max(len(tables), _MORE_THAN_FIGURES)):
        return None
    if not pictures and (shards or packed):
        raise InputError(
            f"{(shards or packed)[0]} is compressed, or holds no image. Unpack it to a folder. "
            "Images are also read from a plain .tar."
        )
    if not pictures:
        return None
    table = PictureTable(str(path), pictures, settings)
    if others:
        where = "loose files" if others is loose else "tar files"
        table.notes.append(f"Left out {len(others):,} images in {where}. A glob can name them.")
    return table


def _has_any(path: Path, names: Collection[str], settings: DataSettings) -> bool:
    try:
        own = open_files([path], settings, names).names
    except InputError:
        return False
    return any(find_name(name, own) for name in names)


def _walk(root: Path) -> Iterator[Path]:
    """Through linked folders too, as classes are often put together from links."""
    seen = {os.path.realpath(root)}
    for folder, inner, names in os.walk(root, followlinks=True):
        if _OUTPUT_MARKER in names and Path(folder) != root:
            inner.clear()
            continue
        real = {name: os.path.realpath(os.path.join(folder, name)) for name in sorted(inner)}
        inner[:] = [name for name in real if not _hidden(name) and real[name] not in seen]
        seen.update(real.values())
        yield from (Path(folder, name) for name in names if not _hidden(name))


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "lost+found", "@eaDir")


def _members(shard: Path) -> list[_Picture]:
    found: dict[str, _Picture] = {}
    classes = {}
    with reading(shard, tarfile.TarError), tarfile.open(shard, "r:") as archive:
        for member in archive:
            name = member.name.removeprefix("./").lstrip("/")
            if any(map(_hidden, name.split("/"))):
                continue
            if member.islnk() and (first := found.get(member.linkname.removeprefix("./"))):
                found[name] = first._replace(name=name)  # tar stores a copy as a link
            elif member.isfile() and name.lower().endswith(ENDINGS):
                found[name] = _Picture(name, str(shard), member.offset_data, member.size)
            elif (
                name.endswith(".cls") and member.isfile() and (file := archive.extractfile(member))
            ):
                classes[name.removesuffix(".cls")] = file.read(1000).decode(errors="replace")
    pictures = (found[name] for name in sorted(found, key=natural_order))
    return [one._replace(cls=classes.get(one.name.rpartition(".")[0])) for one in pictures]


def _as_table(pictures: list[_Picture], id_name: str) -> pa.Table:
    ids = [os.fsencode(one.name).decode(errors="backslashreplace") for one in pictures]
    parts = [name.split("/") for name in ids]
    # `tar cf photos.tar photos` puts one more folder around everything.
    wrapped = pictures[0].size is not None and len({one[0] for one in parts}) == 1
    folders = [one[wrapped] if len(one) > wrapped + 1 else None for one in parts]
    if len(set(ids)) < len(ids):  # each shard counts from 0
        ids = [f"{Path(one.file).name}/{name}" for one, name in zip(pictures, ids, strict=True)]
    spans = [(os.fsencode(one.file), one.start, one.size) for one in pictures]
    columns = {id_name: ids, "folder": pa.array(folders, pa.string())}
    if any(one.cls for one in pictures):
        columns["cls"] = [one.cls and one.cls.strip() for one in pictures]
    return pa.table({**columns, "image": pa.array(spans, _SPAN)})
