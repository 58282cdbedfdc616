"""Decide from a sample of a column's texts how they are prepared for their backbone."""

from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import fdtrc

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.markup import without_markup
from mdrl_scale.backbone.notices import Words, without_notices
from mdrl_scale.backbone.prefixes import prefix_of
from mdrl_scale.config.backbone import MULTILINGUAL, BackboneSettings
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.rows import draw_among
from mdrl_scale.data.text.passages import Passage, likely_notices, shingles_of
from mdrl_scale.store import Bundle

_SAMPLE, _SAMPLE_CHARACTERS = 1000, 20_000
_DETECTED_TEXTS, _DETECTED_CHARACTERS = 500, 500
_ODDS = 30  # of another language against English, which names and slang seldom reach
_LEAST_FOREIGN, _NOTED_FOREIGN = 0.1, 0.01
_TELLING_FIT, _BY_CHANCE = 0.75, 0.005


@dataclass(frozen=True)
class TextSurvey:
    notices: np.ndarray  # their shingles
    noticed: float  # the share of the distinct texts that have one
    foreign: float  # and of those that are clearly not English

    @property
    def is_english(self) -> bool:
        return self.foreign < _LEAST_FOREIGN

    def notes(self, column: str, reading: Bundle) -> list[str]:
        notes, prefix = [], reading["prefix"]
        if self.foreign >= _NOTED_FOREIGN:
            advice = f" To read them well, set backbone.text={MULTILINGUAL}."
            notes.append(
                f"About {self.foreign:.0%} of the texts in {column!r} are not English."
                + advice * reading["latin_only"]
            )
        if self.noticed:
            notes.append(
                f"Skipped a long passage that recurs in about {self.noticed:.0%} of the texts in "
                f"{column!r}, as a notice does."
            )
        return notes + [f"Put {prefix!r} before each text of {column!r}."] * bool(prefix)


def text_reading(survey: TextSurvey, spec: BackboneSpec, settings: BackboneSettings) -> Bundle:
    """Return the `reading` of the column's `BackboneSpec`."""
    prefix = prefix_of(spec.name, spec.folder) if settings.prefix is None else settings.prefix
    cleaning = {"clean": settings.clean_text, "notices": survey.notices}
    # `settings` names the multilingual default if a column needs it, so this is the English one.
    script = {"latin_only": settings.text is None}
    return {"max_tokens": settings.max_tokens, "prefix": prefix, **cleaning, **script}


def surveyed_rows(content: Content, data: Dataset) -> np.ndarray:
    """Return all rows that `survey_texts` may read."""
    return np.append(content.draw_distinct(_SAMPLE), _labelled_sample(data))


def survey_texts(content: Content, data: Dataset, settings: BackboneSettings) -> TextSurvey:
    """Return the notices and the share of foreign texts in a sample of the column.

    Where a backbone is named, no text counts as foreign.
    """
    texts = [text for text in _plain(content, content.draw_distinct(_SAMPLE)) if text]
    passages = likely_notices(texts if settings.clean_text else [])
    notices = shingles_of(compress(passages, ~_tell_the_label(passages, content, data)))
    rests = [without_notices(text, notices) for text in texts]
    noticed = sum(rest != text for rest, text in zip(rests, texts, strict=True))
    worded = [rest for rest in rests if any(map(str.isalpha, rest))][:_DETECTED_TEXTS]
    foreign = sum(map(_is_foreign, worded)) if settings.text is None else 0
    return TextSurvey(notices, noticed / max(len(texts), 1), foreign / max(len(worded), 1))


def _labelled_sample(data: Dataset) -> np.ndarray:
    return draw_among(np.flatnonzero(data.labels.labelled), _SAMPLE, 0)


def _plain(content: Content, rows: np.ndarray) -> list[str]:
    cells = (cell if isinstance(cell, str) else "" for cell in content.take(rows))
    half, texts = _SAMPLE_CHARACTERS // 2, map(without_markup, cells)
    return [text[:half] + text[half:][-half:] for text in texts]  # a notice is at either end


def _tell_the_label(passages: list[Passage], content: Content, data: Dataset) -> np.ndarray:
    """Return a mask of the passages that go with the labels, as a template of one class does.

    Each one's presence is regressed on the labels. It counts if that explains most of it, which
    few labels can show, or more of it than chance would, which many can.
    """
    if not passages:
        return np.zeros(0, bool)
    rows = _labelled_sample(data)
    if not len(rows):
        return np.zeros(len(passages), bool)
    has = np.array([_has(Words(text), passages) for text in _plain(content, rows)], np.float32)
    is_single = has.sum(0) == 1
    labels = data.labels.take(rows).right_hand_side()
    labels = labels[:, labels.any(0)].astype(float)
    has, labels = has - has.mean(0), labels - labels.mean(0)
    weights, _, rank, _ = np.linalg.lstsq(labels, has)
    fit = np.square(labels @ weights).sum(0) / np.maximum(np.square(has).sum(0), 1e-9)
    spare = len(rows) - rank - 1
    if not spare:  # one label a class explains anything, but only one class's can be its template
        return is_single
    ratio = fit * spare / np.maximum((1 - fit) * rank, 1e-9)
    adjusted = 1 - (1 - fit) * (len(rows) - 1) / spare  # for what many classes fit by chance
    return (adjusted >= _TELLING_FIT) | (fdtrc(rank, spare, ratio) < _BY_CHANCE)


def _has(text: Words, passages: list[Passage]) -> np.ndarray:
    """Return a mask of the passages of which the text has over half."""
    sizes = np.array([len(one.shingles) for one in passages])
    found = np.isin(np.concatenate([one.shingles for one in passages]), text.shingles())
    return np.add.reduceat(found, np.cumsum(sizes) - sizes, dtype=int) > sizes / 2


def _is_foreign(text: str) -> bool:
    chances = dict(_identifier().rank(text[:_DETECTED_CHARACTERS]))
    english, _ = chances.pop("en"), chances.pop("zxx", None)  # the second is no language at all
    return max(chances.values()) > _ODDS * english


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
