"""What text backbones share: from cells to windows of tokens, in pieces that suit the device."""

import math
import re
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from torch import nn

from mdrl_scale.backbone.base import Backbone, Piece
from mdrl_scale.backbone.cells import TOO_LONG, UNKNOWN_SCRIPT, Cell, Unreadable
from mdrl_scale.backbone.cleaning import cleaned
from mdrl_scale.backend.device import by_device
from mdrl_scale.store import Bundle

Window = tuple[str, np.ndarray]  # a text that the model reads at once, and its tokens

WINDOW_TOKENS = 512  # at most
_TOKENS_AT_ONCE = by_device(cpu=1024, gpu=1 << 14)  # on a CPU, so many stay in the cache
_WINDOW_FILL = 0.9  # since windows are cut by characters, their tokens vary
_CHARACTERS_A_TOKEN = 16  # at most. The rest of a text would be tokenised only to be cut
_COUNTED_AT_ONCE = 128
_SORTED_AT_ONCE = 1024  # windows. The model runs on these while the next are tokenised
_LEAST_KNOWN = 0.5  # of a text's letters
_LAST_LATIN = "\u024f"
_SUBJECTS = "money bread football storm violin doctor planet train garden court"
_BREAK = re.compile(r"[\s.,;。，]")


class TextBackbone(Backbone):
    """A text's vector is the mean over its windows, each as long as the model reads at once."""

    room: int | None = None  # the most tokens of a window, if there is a limit
    unknown: int | None = None  # the token for what the vocabulary cannot spell

    def __init__(self, model: nn.Module, device: str, reading: Bundle, prefix: str | None) -> None:
        super().__init__(model, device, kept_pieces=by_device(cpu=8, gpu=1)[device])
        self.reading, self.prefix = reading, prefix

    def pieces(self, cells: Sequence[Cell], seeds: Sequence[Any] | None = None) -> Iterator[Piece]:
        """Yield pieces of windows of like length."""
        places, windows = list[int](), list[Window]()
        for start in range(0, len(cells), _COUNTED_AT_ONCE):
            for place, window in self._read(cells[start : start + _COUNTED_AT_ONCE]):
                if isinstance(window, Unreadable):
                    yield [start + place], window
                else:
                    places.append(start + place)
                    windows.append(window)
            if len(windows) >= _SORTED_AT_ONCE:
                yield from self._by_length(places, windows)
                places, windows = [], []
        yield from self._by_length(places, windows)

    def probe_inputs(self) -> Any:
        """Return the tokens of a short text, and of a long one that shows where texts are cut."""
        long = " ".join(f"{word} " * 55 for word in _SUBJECTS.split())
        texts = ["My Card wasn't charged at the Café today?", long]
        return self._inputs(list(zip(texts, self._token_ids(texts), strict=True)))

    @abstractmethod
    def _encode(self, texts: list[str]) -> list[np.ndarray]:
        """Return the tokens of each text with its prefix, as far as the model reads at once."""

    @abstractmethod
    def _count(self, text: str) -> int:
        """Return the number of all of a text's tokens."""

    @abstractmethod
    def _spelt(self, ids: np.ndarray) -> str:
        """Return the text that the ordinary tokens among these stand for."""

    @abstractmethod
    def _fitting(self, lengths: np.ndarray, tokens: int) -> int:
        """Return how many windows of these falling lengths make a piece of so many tokens."""

    @abstractmethod
    def _inputs(self, windows: Sequence[Window]) -> Any:
        """Return the model's input for a piece."""

    def _piece_tokens(self, lengths: np.ndarray) -> int:
        """Return the most tokens that a piece of windows with these lengths should have."""
        return _TOKENS_AT_ONCE[self.device]

    def _by_length(self, places: list[int], windows: list[Window]) -> Iterator[Piece]:
        lengths = np.array([len(ids) for _, ids in windows], int)
        order = np.argsort(-lengths, kind="stable")
        tokens = self._piece_tokens(lengths)
        while len(order):
            count = max(self._fitting(lengths[order], tokens), 1)
            piece, order = order[:count], order[count:]
            yield [places[n] for n in piece], self._inputs([windows[n] for n in piece])

    def _read(self, cells: Sequence[Cell]) -> Iterator[tuple[int, Window | Unreadable]]:
        """Yield each window with its cell's place, or why a cell is not read."""
        texts = {}
        for place, cell in enumerate(cells):
            text = cleaned(cell, self.reading)
            if isinstance(text, Unreadable):
                yield place, text
            else:
                texts[place] = text
        counted = self._token_ids(list(texts.values()))
        for (place, text), ids in zip(texts.items(), counted, strict=True):
            if not self.reading:
                yield place, (text[: _CHARACTERS_A_TOKEN * WINDOW_TOKENS], ids)
                continue
            most = self.reading["max_tokens"]
            start = text[: _CHARACTERS_A_TOKEN * most]
            windows = list(self._windows(start, ids))
            ends = list(accumulate(len(own) for _, own in windows))
            kept = windows[: bisect_left(ends, most) + 1]
            if not self._knows(kept):
                yield place, UNKNOWN_SCRIPT
                continue
            yield from ((place, window) for window in kept)
            if len(kept) < len(windows) or len(start) < len(text):
                yield place, TOO_LONG

    def _windows(self, text: str, ids: np.ndarray) -> Iterator[Window]:
        """Cut a text between words into equal parts that fit. `ids` end where the model cuts."""
        room = self.room
        if room and len(ids) < room and len(text) > _CHARACTERS_A_TOKEN * WINDOW_TOKENS:
            (ids,) = self._encode([text])  # they were only those of its start
        # A text that is short and does not fit has a prefix that fills the window alone.
        if room is None or len(ids) < room or len(text) < room // 4:
            yield text, ids
            return
        count = max(2, math.ceil(self._count(text) / (_WINDOW_FILL * room)))
        cuts = [len(text) * n // count for n in range(1, count)]
        breaks = (_BREAK.search(text, cut, cut + len(text) // (4 * count)) for cut in cuts)
        cuts = [near.end() if near else cut for cut, near in zip(cuts, breaks, strict=True)]
        parts = [text[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
        for part, own in zip(parts, self._token_ids(parts), strict=True):
            yield from self._windows(part, own)

    def _knows(self, windows: list[Window]) -> bool:
        """Return whether the vocabulary spells at least half of the letters, or of the signs."""
        text = "".join(window for window, _ in windows)
        # A model of English spells many scripts letter by letter, and makes nothing of them.
        if self.reading.get("latin_only") and not text.isascii():
            latin = [letter <= _LAST_LATIN for letter in text if letter.isalpha()]
            if sum(latin) < _LEAST_KNOWN * len(latin):
                return False
        if self.unknown is None or not any(self.unknown in own for _, own in windows):
            return True
        ids = np.concatenate([own for _, own in windows])
        counts = str.isalpha if any(map(str.isalpha, text)) else lambda sign: not sign.isspace()
        spelt = sum(map(counts, self._spelt(ids)))
        spelt -= len(windows) * sum(map(counts, self.prefix or ""))
        return spelt >= _LEAST_KNOWN * sum(map(counts, text))

    def _token_ids(self, texts: list[str]) -> list[np.ndarray]:
        starts = [text[: _CHARACTERS_A_TOKEN * WINDOW_TOKENS] for text in texts]
        return self._encode(starts) if starts else []
