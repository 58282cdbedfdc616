"""A text file as UTF-8 chunks of whole lines, whatever its compression and encoding."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.files import READABLE, reading
from mdrl_scale.errors import InputError

CHUNK_BYTES = 1 << 23
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class TextFile:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.notes: list[str] = []
        self._encoding = encoding
        try:
            "text".encode(encoding or "utf-8")
        except LookupError:
            raise InputError(f"data.encoding: there is no encoding {encoding!r}.") from None
        with reading(path), path.open("rb") as file:
            self._packed = file.read(2) == b"\x1f\x8b"
            self.size = int(path.stat().st_size * (self._expansion(file) if self._packed else 1))

    def chunks(self, *, quoted: bool) -> Iterator[bytes]:
        """With `quoted`, a line end between double quotes is part of a cell."""
        rest = b""
        for piece in self._pieces():
            end = _last_line_end(rest, piece, quoted)
            if end:
                yield self._as_utf8(b"".join((rest, memoryview(piece)[:end])))
            rest = piece[end:] if end else rest + piece
            if len(rest) > limits.LONGEST_LINE:
                raise InputError(
                    f"{self.path} has a line of over {limits.LONGEST_LINE >> 20} MB, which is the "
                    "limit. Put each row on a line of its own."
                )
        if rest:
            yield self._as_utf8(rest + b"\n")

    def _pieces(self) -> Iterator[bytes]:
        with reading(self.path), self.path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if self._packed else raw
            piece, unpacked = file.read(CHUNK_BYTES), 0
            wide = _wide_encoding(piece)
            decoder = codecs.getincrementaldecoder(wide)() if wide else None
            if not wide and b"\0" in piece[:4096]:
                raise InputError(f"{self.path} is not text. Save it as {READABLE}, and name it so.")
            piece = piece.removeprefix(codecs.BOM_UTF8)
            while piece:
                unpacked += len(piece)
                limits.check_expansion(self.path, raw.tell(), unpacked)
                yield decoder.decode(piece).encode() if decoder else piece
                piece = file.read(CHUNK_BYTES)
            if decoder:
                decoder.decode(b"", final=True)

    def _expansion(self, file: BinaryIO) -> float:
        """Of the file's start, which is enough to refuse most that expand past the limit."""
        file.seek(0)
        unpacker, packed, unpacked = zlib.decompressobj(wbits=31), 0, 0
        while not unpacker.eof and packed < 1 << 20 and (piece := file.read(1 << 14)):
            packed, unpacked = packed + len(piece), unpacked + len(unpacker.decompress(piece))
            limits.check_expansion(self.path, packed, unpacked)
        return unpacked / packed

    def _as_utf8(self, chunk: bytes) -> bytes:
        if chunk.isascii():
            return chunk
        try:
            chunk.decode()
        except UnicodeDecodeError:
            note = f"Read {self.path} as Windows-1252. If letters look wrong, set data.encoding."
            if not self._encoding and note not in self.notes:
                self.notes.append(note)
            try:
                return chunk.decode(self._encoding or "cp1252").encode()
            except UnicodeDecodeError:
                raise InputError(
                    f"{self.path} is neither UTF-8 nor {self._encoding or 'Windows-1252'}. Name "
                    "its encoding with data.encoding, or save it as UTF-8."
                ) from None
        return chunk


def count_lines(chunk: bytes) -> int:
    return chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")


def _wide_encoding(start: bytes) -> str | None:
    for mark, name in _MARKS.items():
        if start.startswith(mark):
            return name
    start = start[:1024]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if 4 * max(even, odd) > len(start) and 8 * min(even, odd) < max(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _last_line_end(before: bytes, piece: bytes, quoted: bool) -> int:
    ending = b"\n" if b"\n" in piece else b"\r"
    last = end = piece.rfind(ending, 0, len(piece) - (ending == b"\r")) + 1
    if quoted and (b'"' in piece or b'"' in before):
        quotes = before.count(b'"') + piece.count(b'"', 0, end)
        for _ in range(1000):
            if quotes % 2 == 0 or not end:
                return end
            earlier = piece.rfind(ending, 0, end - 1) + 1
            quotes, end = quotes - piece.count(b'"', earlier, end), earlier
    return last  # an odd quote so far back is a stray, as in 5" nails
