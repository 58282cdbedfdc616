"""How texts are recognised, read and given to a backbone."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.backbone.cells import EMPTY, ONLY_MARKUP, UNKNOWN_SCRIPT, Cell
from mdrl_scale.backbone.hub import require_extra
from mdrl_scale.backend.faults import on_first_rank
from mdrl_scale.config import Config
from mdrl_scale.config.backbone import MULTILINGUAL
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.embedder import Embedder
from mdrl_scale.data.content.pretrained import Pretrained
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.formats.cells import is_nothing, looks_numeric
from mdrl_scale.data.text.survey import survey_texts, surveyed_rows, text_reading
from mdrl_scale.runtime.job import Job

# Two words, or letters of a script that may need no spaces. An identifier has neither.
_WORDY = re.compile(r"[^\W\d]\S*\s+\S*[^\W\d]|[^\W\d\x00-\u024f]{2}")


class Texts(Pretrained):
    """Texts, stored as strings, as bytes, or as lists of sentences or tokens."""

    name = "text"
    rows_at_once = 4096

    def recognises(self, value: Any) -> bool:
        return isinstance(value, str) and bool(_WORDY.search(value[:1000]))

    def is_list(self, sample: Sequence[Any]) -> bool:
        strings = [str(one) for one in sample if isinstance(one, str | os.PathLike)]
        return bool(strings) and not looks_numeric(strings).all()

    def read(self, value: Any, folder: Path | None) -> Cell:
        if isinstance(value, list | tuple | np.ndarray):
            value = " ".join(str(item) for item in value if item is not None)
        text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
        if is_nothing(text):
            return EMPTY
        text = text.encode(errors="replace").decode()  # a tokeniser refuses half a surrogate pair
        return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))

    def check_settings(self, config: Config, job: Job) -> None:
        if config.backbone.text is not None:  # the default depends on the texts' language
            super().check_settings(config, job)

    def prepare(
        self, columns: list[Content], data: Dataset, config: Config, job: Job
    ) -> tuple[list[Embedder], list[str]]:
        require_extra()
        settings = config.backbone
        if job.ranks.size > 1:  # one rank is spared the sort that draws the rows
            columns = [one.borrowing(surveyed_rows(one, data), job) for one in columns]
        surveys = on_first_rank(
            lambda: [survey_texts(one, data, settings) for one in columns], job.ranks
        )
        if not all(one.is_english for one in surveys):
            settings = replace(settings, text=MULTILINGUAL)
        spec = self.find_backbone(settings, job)
        embedders, notes = list[Embedder](), list[str]()
        for content, survey in zip(columns, surveys, strict=True):
            notes.append(self.admit(content, spec, config, job))
            reading = text_reading(survey, spec, settings)
            notes += survey.notes(content.name, reading)
            embedders.append(replace(spec, reading=reading))
        return embedders, notes

    def reads_phrases(self, data: Dataset, config: Config, job: Job) -> bool:
        return True

    def phrase_embedder(self, frozen: Embedder, width: int, device: str) -> Embedder:
        return frozen

    def advice(self, reasons: Sequence[str], embedder: Embedder, all_unreadable: bool) -> str:
        advice = " Check data.text." * all_unreadable
        if ONLY_MARKUP.reason in reasons:
            advice += " To read markup as words, set backbone.clean_text=false."
        if UNKNOWN_SCRIPT.reason in reasons:
            such = f": backbone.text={MULTILINGUAL} knows most" * (embedder.name != MULTILINGUAL)
            advice += f" Name a backbone that knows their script{such}."
        return advice

    def as_written(self, values: pa.Array) -> pa.Array:
        return pa.array([one if isinstance(one, str) else "" for one in self.cells(values)], "str")
