"""Read a text file as UTF-8 chunks of whole lines, whatever its compression and encoding."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.decoding import WESTERN, checked_encoding, encoding_of, western_note
from mdrl_scale.data.formats.files import READABLE, LineError, reading
from mdrl_scale.errors import InputError

CHUNK_BYTES = 1 << 23


class _Undecodable(Exception):
    """The next bytes are not valid in the file's encoding."""


class TextFile:
    """A text file, perhaps gzipped, that can be read as UTF-8 any number of times."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.notes: list[str] = []
        self._named = checked_encoding(encoding)
        self._encoding: str | None = None
        with reading(path), path.open("rb") as file:
            self._packed = file.read(2) == b"\x1f\x8b"
            self.size = int(path.stat().st_size * (self._expansion(file) if self._packed else 1))

    def chunks(self, *, quoted: bool) -> Iterator[bytes]:
        """Yield runs of whole lines. With `quoted`, a chunk never ends between double quotes."""
        rest, done = b"", 0
        try:
            for piece in self._pieces():
                if len(rest) + _first_line_end(piece) > limits.LONGEST_LINE:
                    fault = (
                        f"this is a line of over {limits.LONGEST_LINE >> 20} MB, which is the "
                        "limit. Shorten its cell, close its quote, or give each row its own line."
                    )
                    raise LineError(self.path, self._lines_in(done, quoted) + 1, fault)
                end = _last_line_end(rest, piece, quoted)
                if end:
                    yield b"".join((rest, memoryview(piece)[:end]))
                    done += 1
                rest = piece[end:] if end else rest + piece
        except _Undecodable as error:
            line = self._lines_in(done, quoted) + count_lines(rest) + 1
            raise LineError(self.path, line, str(error)) from None
        if rest:
            yield rest + b"\n"

    def lines(self) -> Iterator[dict[int, bytes]]:
        """Yield, for each chunk, its lines that are not blank, by their numbers from 1."""
        first = 1
        for chunk in self.chunks(quoted=False):
            lines = chunk.splitlines()
            yield {number: line for number, line in enumerate(lines, first) if line.strip()}
            first += len(lines)

    def line_of(self, row: int) -> str:
        """Say where a row is, in a file with a row on each line that is not blank."""
        numbers = islice(chain.from_iterable(self.lines()), row, None)
        return next((f"{self.path}, line {number}" for number in numbers), str(self.path))

    def whole(self) -> bytes:
        """Return all of the text, however long its lines are."""
        try:
            return b"".join(self._pieces())
        except _Undecodable as error:
            raise InputError(f"{self.path}: {error}") from None

    def head(self) -> bytes:
        """Return the start of the text, which may end within a line."""
        try:
            return next(self._pieces(), b"")
        except _Undecodable:  # `chunks` and `whole` name the fault
            return b""

    def _lines_in(self, chunks: int, quoted: bool) -> int:
        """Count the lines of the first chunks anew, as counting along would slow every file."""
        return sum(map(count_lines, islice(self.chunks(quoted=quoted), chunks)))

    def _pieces(self) -> Iterator[bytes]:
        """Yield the text as UTF-8, in pieces that may end within a line.

        Plain ASCII says nothing of the encoding, so the guess waits for the first other byte.
        """
        with reading(self.path), self.path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if self._packed else raw
            decoder, unpacked = None, 0
            while piece := file.read(CHUNK_BYTES):
                has_zeros = not unpacked and b"\0" in piece[:4096]
                if not decoder and (self._named or has_zeros or not piece.isascii()):
                    piece += file.readline(1 << 12)  # so that no letter is cut in two
                    decoder = self._decoder(piece, has_zeros)
                unpacked += len(piece)
                limits.check_expansion(self.path, raw.tell(), unpacked)
                yield from self._recoded(decoder, piece) if decoder else (piece,)
            if decoder:
                yield from self._recoded(decoder, b"")

    def _decoder(self, sample: bytes, has_zeros: bool) -> codecs.IncrementalDecoder:
        if not self._encoding:
            self._encoding = encoding_of(sample, self._named)
            if self._encoding == WESTERN and not self._named:
                self.notes.append(western_note(self.path))
        if has_zeros and not self._encoding.startswith(("utf-16", "utf-32")):
            raise InputError(
                f"{self.path} is not text: it has NUL bytes. Save it as {READABLE}, and name it "
                "so. If it is text, delete those bytes, or name its encoding with data.encoding."
            )
        return codecs.getincrementaldecoder(self._encoding)()

    def _recoded(self, decoder: codecs.IncrementalDecoder, piece: bytes) -> Iterator[bytes]:
        """Yield the piece as UTF-8, up to any invalid byte. An empty piece ends the file."""
        try:
            yield decoder.decode(piece, final=not piece).lstrip("\ufeff").encode()
        except UnicodeDecodeError as error:
            decoder.errors, unread = "ignore", len(error.object) - error.start
            yield decoder.decode(piece[:-unread]).encode()
            raise _Undecodable(
                f"the text is not {self._encoding} ({error.reason}). Name the encoding with "
                "data.encoding, which holds for label and edge files too, or save the file as "
                "UTF-8 with a byte-order mark (Excel's CSV UTF-8)."
            ) from None

    def _expansion(self, file: BinaryIO) -> float:
        """Return the compression ratio of the file's start, and refuse one past the limit."""
        file.seek(0)
        unpacker, packed, unpacked = zlib.decompressobj(wbits=31), 0, 0
        while not unpacker.eof and packed < 1 << 20 and (piece := file.read(1 << 14)):
            packed, unpacked = packed + len(piece), unpacked + len(unpacker.decompress(piece))
            limits.check_expansion(self.path, packed, unpacked)
        return unpacked / packed


def likely_chunks(size: int) -> int:
    """Estimate how many chunks a text of `size` bytes has."""
    return -(-size // CHUNK_BYTES)


def count_lines(chunk: bytes) -> int:
    return chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")


def _first_line_end(piece: bytes) -> int:
    ending = re.search(rb"[\r\n]", piece)
    return ending.start() if ending else len(piece)


def _last_line_end(before: bytes, piece: bytes, quoted: bool) -> int:
    """Return the place in `piece` just after its last complete row, or 0 if no row ends in it."""
    ending = b"\n" if b"\n" in piece else b"\r"
    last = end = piece.rfind(ending, 0, len(piece) - (ending == b"\r")) + 1
    if quoted and (b'"' in piece or b'"' in before):
        quotes = before.count(b'"') + piece.count(b'"', 0, end)
        for _ in range(limits.MOST_CELL_LINES):
            if quotes % 2 == 0 or not end:
                return end
            earlier = piece.rfind(ending, 0, end - 1) + 1
            quotes, end = quotes - piece.count(b'"', earlier, end), earlier
    return last  # an odd quote so far back is a stray, as in 5" nails
