"""Give the columns of text a second vector each, from their words and character n-grams."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdrl_scale.backbone.spec import is_of_format_2
from mdrl_scale.backend.faults import on_first_rank
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.embed import content_featuriser, with_parts
from mdrl_scale.data.content.part import Part
from mdrl_scale.data.content.vectors import embed_column
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.lexical.ngrams import NGrams
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_MOST_TEXTS, _MOST_CHARACTERS = 16_000, 8_000_000  # that the n-grams are fitted on


def with_ngrams(data: Dataset, job: Job) -> Dataset:
    """A collective: return embedded rows with the n-grams of their texts as further features."""
    if not any(one.kind == "text" for one in data.content):
        return data
    parts, vectors = [], {}
    for content, part in zip(data.content, content_featuriser(data.featuriser).parts, strict=True):
        # A run that the release began goes on with the features that it had.
        if content.kind == "text" and not is_of_format_2(part.backbone.reading):
            key = content.hashes, part.backbone.reading
            state = job.stage("ngrams", key, partial(_fit, content, part))["ngrams"]
            part = replace(part, ngrams=state and NGrams.from_state(state))
        if part.ngrams is not None:
            vectors[part.name] = embed_column(content, part.ngram_embedder, False, job)
        parts.append(part)
    return with_parts(replace(data, ngrams=vectors), parts, data.vectors)


def _fit(content: Content, part: Part, job: Job) -> Bundle:
    rows = content.draw_distinct(_MOST_TEXTS) if job.ranks.first else np.empty(0, int)
    content = content.borrowing(rows, job)

    def fit() -> Bundle | None:
        cells, texts, characters = content.take(rows), [], 0
        for text in filter(None, map(part.plain_text, cells)):
            texts.append(text)
            if (characters := characters + len(text)) > _MOST_CHARACTERS:
                break
        ngrams = NGrams.fit(texts)
        return None if ngrams is None else ngrams.state()

    return {"ngrams": on_first_rank(fit, job.ranks)}
