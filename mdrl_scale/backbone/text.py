"""A text backbone: any model that sentence-transformers loads."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from mdrl_scale.backbone.base import Backbone, Piece
from mdrl_scale.backbone.cells import ONLY_MARKUP, TOO_LONG, UNKNOWN_SCRIPT, Cell, Unreadable
from mdrl_scale.backbone.markup import without_markup
from mdrl_scale.backbone.notices import without_notices
from mdrl_scale.backend.device import by_device
from mdrl_scale.store import Bundle

_TOKENS_AT_ONCE = by_device(cpu=1024, gpu=1 << 14)  # on a CPU, so many stay in the cache
_LEAST_FILLED = 0.8  # of a piece's length, by its shortest text, once it is a quarter full
_WINDOW_TOKENS = 512  # at most
_WINDOW_FILL = 0.9  # since windows are cut by characters, their tokens vary
_CHARACTERS_A_TOKEN = 16  # at most. The rest of a text would be tokenised only to be cut
_COUNTED_AT_ONCE = 128
_LEAST_VOCABULARY = 10
_LEAST_KNOWN = 0.5  # of a text's letters
_LAST_LATIN = "\u024f"
_SUBJECTS = "money bread football storm violin doctor planet train garden court"
_BREAK = re.compile(r"[\s.,;。，]")


class TextBackbone(Backbone):
    """A text's vector is the mean over its windows, each as long as the model reads at once."""

    model: Any

    def __init__(self, folder: Path, device: str, reading: Bundle) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers import PreTrainedTokenizerBase

        model = SentenceTransformer(
            str(folder),
            device="cpu",
            trust_remote_code=False,
            local_files_only=True,
            model_kwargs={"use_safetensors": True, "dtype": "float32"},
        )
        super().__init__(model, device, kept_pieces=by_device(cpu=8, gpu=1)[device])
        self.reading, tokenizer = reading, model.tokenizer
        self.prefix = reading.get("prefix", model.prompts.get(model.default_prompt_name or ""))
        # A table of static word vectors has another kind, and reads a text of any length.
        self.tokenizer: Any = tokenizer if isinstance(tokenizer, PreTrainedTokenizerBase) else None
        if self.tokenizer is not None:
            if (model.max_seq_length or 0) > _WINDOW_TOKENS:
                model.max_seq_length = _WINDOW_TOKENS
            if tokenizer.pad_token is None:  # as in GPT-2
                tokenizer.pad_token = tokenizer.eos_token
            # transformers makes up a tokenizer of special tokens alone when its files are missing.
            if len(tokenizer) < len(set(tokenizer.all_special_ids)) + _LEAST_VOCABULARY:
                raise FileNotFoundError("the files of its tokenizer are missing")

    def pieces(self, cells: Sequence[Cell], seeds: Sequence[Any] | None = None) -> Iterator[Piece]:
        """Yield pieces of windows of like length, so that little of each is padding."""
        places, windows, counts = [], [], []
        for start in range(0, len(cells), _COUNTED_AT_ONCE):
            run = self._read(cells[start : start + _COUNTED_AT_ONCE])
            for place, window, count in run:
                if isinstance(window, Unreadable):
                    yield [start + place], window
                else:
                    places.append(start + place)
                    windows.append(window)
                    counts.append(count)
        lengths = np.array(counts, int)
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            longest = max(lengths[order[0]], 1)
            most = max(1, _TOKENS_AT_ONCE[self.device] // longest)
            count = max(most // 4, int(np.sum(lengths[order[:most]] >= _LEAST_FILLED * longest)), 1)
            piece, order = order[:count], order[count:]
            yield [places[n] for n in piece], self._tokens([windows[n] for n in piece])

    def pooled(self, inputs: Any) -> Tensor:
        moved = {k: v.to(self.device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        return self.model(moved)["sentence_embedding"]

    def probe_inputs(self) -> Any:
        """Return the tokens of a short text, and of a long one that shows where texts are cut."""
        long = " ".join(f"{word} " * 55 for word in _SUBJECTS.split())
        return self._tokens(["My Card wasn't charged at the Café today?", long])

    def _read(self, cells: Sequence[Cell]) -> Iterator[tuple[int, str | Unreadable, int]]:
        """Yield each window with its cell's place and its tokens, or why a cell is not read."""
        texts = {}
        for place, cell in enumerate(cells):
            text = cell if isinstance(cell, Unreadable) else self._content(cell)
            if isinstance(text, Unreadable):
                yield place, text, 0
            else:
                texts[place] = text
        counted = self._token_ids(list(texts.values()))
        for (place, text), ids in zip(texts.items(), counted, strict=True):
            if not self.reading:
                yield place, text[: _CHARACTERS_A_TOKEN * _WINDOW_TOKENS], len(ids)
                continue
            most = self.reading["max_tokens"]
            start = text[: _CHARACTERS_A_TOKEN * most]
            windows = list(self._windows(start, ids))
            sizes = np.array([len(own) for _, own in windows])
            kept = windows[: np.searchsorted(np.cumsum(sizes), most) + 1]
            if not self._knows(kept):
                yield place, UNKNOWN_SCRIPT, 0
                continue
            yield from ((place, window, len(own)) for window, own in kept)
            if len(kept) < len(windows) or len(start) < len(text):
                yield place, TOO_LONG, 0

    def _content(self, text: str) -> str | Unreadable:
        if not self.reading.get("clean"):
            return text
        return without_notices(without_markup(text), self.reading["notices"]) or ONLY_MARKUP

    def _windows(self, text: str, ids: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Cut a text between words into equal parts that fit. `ids` end where the model cuts."""
        room = self.model.max_seq_length
        # A text that is short and does not fit has a prefix that fills the window alone.
        if self.tokenizer is None or len(ids) < room or len(text) < room // 4:
            yield text, ids
            return
        tokens = len(self.tokenizer(text, verbose=False)["input_ids"])
        count = max(2, math.ceil(tokens / (_WINDOW_FILL * room)))
        cuts = [len(text) * n // count for n in range(1, count)]
        breaks = (_BREAK.search(text, cut, cut + len(text) // (4 * count)) for cut in cuts)
        cuts = [near.end() if near else cut for cut, near in zip(cuts, breaks, strict=True)]
        parts = [text[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
        for part, own in zip(parts, self._token_ids(parts), strict=True):
            yield from self._windows(part, own)

    def _knows(self, windows: list[tuple[str, np.ndarray]]) -> bool:
        """Return whether the vocabulary spells at least half of the letters, or of the signs."""
        text = "".join(window for window, _ in windows)
        # A model of English spells many scripts letter by letter, and makes nothing of them.
        if self.reading.get("latin_only") and not text.isascii():
            latin = [letter <= _LAST_LATIN for letter in text if letter.isalpha()]
            if sum(latin) < _LEAST_KNOWN * len(latin):
                return False
        if self.tokenizer is None:
            return True
        ids, unknown = np.concatenate([own for _, own in windows]), self.tokenizer.unk_token_id
        # In GPT-2 and CLIP, which spell every text, that token also marks the end.
        if unknown in (None, self.tokenizer.eos_token_id) or unknown not in ids:
            return True
        counts = str.isalpha if any(map(str.isalpha, text)) else lambda sign: not sign.isspace()
        spelt = sum(map(counts, self.tokenizer.decode(ids, skip_special_tokens=True)))
        spelt -= len(windows) * sum(map(counts, self.prefix or ""))
        return spelt >= _LEAST_KNOWN * sum(map(counts, text))

    def _token_ids(self, texts: list[str]) -> list[np.ndarray]:
        """Return the tokens of each text, as far as the model reads at once."""
        if not texts:
            return []
        inputs = self._tokens([text[: _CHARACTERS_A_TOKEN * _WINDOW_TOKENS] for text in texts])
        if "attention_mask" not in inputs:  # such a model needs no padding
            return [np.zeros(1, int)] * len(texts)
        pairs = zip(inputs["input_ids"].numpy(), inputs["attention_mask"].numpy(), strict=True)
        return [ids[mask > 0] for ids, mask in pairs]

    def _tokens(self, texts: list[str]) -> Any:
        return self.model.preprocess(texts, prompt=self.prefix or None)
