"""Give a data set the features of its content, and warn of the cells that have none."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import cast

import numpy as np

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.cells import EMPTY
from mdrl_scale.config import Config
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.featuriser import ContentFeaturiser
from mdrl_scale.data.content.part import Part
from mdrl_scale.data.content.released import as_begun
from mdrl_scale.data.content.vector_cache import allowed_bytes
from mdrl_scale.data.content.vectors import Vectors, embed_column
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.formats.matrices import SideBySide
from mdrl_scale.data.rows import Rows
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key
from mdrl_scale.text import listed

_OFTEN = 0.05  # a column that is empty in this share of the rows is optional
_NAMED = 10


def embed_content(data: Dataset, config: Config, job: Job) -> Dataset:
    """A collective: return the data set with a vector for each cell of content, if it lacks any."""
    if not data.content or data.vectors:
        return data
    embedders, notes = [], list(data.notes)
    for modality, columns in groupby(data.content, lambda one: one.modality):
        own, told = modality.prepare(list(columns), data, config, job)
        embedders += [as_begun(one, config.trainer.mixed_precision, job) for one in own]
        notes += told
    parts, vectors = [], {}
    has_others = data.featuriser.table_width > 0 or len(data.content) > 1
    for content, embedder in zip(data.content, embedders, strict=True):
        # A job that stores no stages, as in Python, leaves nothing of its rows anywhere.
        cached_bytes = allowed_bytes() if job.cache and isinstance(embedder, BackboneSpec) else 0
        found = embed_column(content, embedder, config.trainer.mixed_precision, job, cached_bytes)
        optional = has_others and bool(found.failing([EMPTY.reason]).mean() >= _OFTEN)
        part = Part(content.name, embedder.with_probe(found.probe), found.shape[1], optional)
        notes += _report_unreadable(data, content, found, part, job)
        _warn_of_partly_read(data, content, found, config, job)
        parts.append(part)
        vectors[content.name] = [found]
    data = with_parts(data, parts, vectors)
    lost = content_featuriser(data.featuriser).lacking(
        [own[0].unreadable for own in vectors.values()]
    )
    return replace(data, notes=notes, unreadable=lost)


def backbone_of(data: Dataset, column: str) -> BackboneSpec:
    """Return the backbone of a column whose modality is `tunable`."""
    return cast(BackboneSpec, data.featuriser.embedders[column])


def sample_content(data: Dataset, rows: np.ndarray, job: Job) -> Dataset:
    """A collective: return the features, cells and edges of some rows of an embedded data set."""
    if len(rows) == len(data):
        return data
    vectors = {
        name: [replace(one, index=one.index[rows]) for one in part]
        for name, part in data.vectors.items()
    }
    sample = Dataset(
        _table_features(data)[rows],
        data.labels.take(rows),
        type(data.answers)(),  # none, since they number the rows of the whole
        data.featuriser,
        content_key(data.key, rows),
        notes=[],
        edges=None if data.edges is None else data.edges[rows][:, rows],
        tails=data.tails,
        content=[one.borrowing(rows, job).sample(rows) for one in data.content],
        ngrams={name: replace(one, index=one.index[rows]) for name, one in data.ngrams.items()},
    )
    return with_parts(sample, content_featuriser(data.featuriser).parts, vectors)


def with_tuned(
    data: Dataset, tuned: Mapping[str, BackboneSpec], config: Config, job: Job
) -> Dataset:
    """A collective: add the vectors of each column's `tuned` backbone beside its frozen ones."""
    vectors, parts = dict(data.vectors), []
    for content, part in zip(data.content, content_featuriser(data.featuriser).parts, strict=True):
        if spec := tuned.get(content.name):
            found = embed_column(content, spec, config.trainer.mixed_precision, job)
            vectors[content.name] = [vectors[content.name][0], found]
        parts.append(replace(part, backbone=spec or part.backbone))
    return with_parts(data, parts, vectors)


def content_featuriser(featuriser: Featuriser) -> ContentFeaturiser:
    """Return the featuriser of rows that are known to have content."""
    return cast(ContentFeaturiser, featuriser)


def _table_features(data: Dataset) -> Rows:
    return data.features.parts[0] if isinstance(data.features, SideBySide) else data.features


def with_parts(data: Dataset, parts: list[Part], vectors: Mapping[str, list[Vectors]]) -> Dataset:
    """Return the data set with these columns of content, and their vectors."""
    columns = [one for part in vectors.values() for one in part]
    return replace(
        data,
        features=SideBySide([_table_features(data), *columns, *data.ngrams.values()]),
        featuriser=replace(content_featuriser(data.featuriser), parts=parts),
        vectors=vectors,
        backbones=content_key([one.key for one in columns]),
    )


def _report_unreadable(
    data: Dataset, content: Content, vectors: Vectors, part: Part, job: Job
) -> list[str]:
    """Warn of the cells that cannot be read. Return a note on those that may well be empty."""
    rows, notes = np.flatnonzero(vectors.unreadable), []
    reasons = np.array([vectors.reasons[place] for place in vectors.index[rows].tolist()], object)
    are_all = len(rows) == len(vectors.index)
    advice = content.modality.advice(reasons.tolist(), part.backbone, are_all)
    if are_all:
        raise InputError(
            f"No {content.kind} of {content.name!r} can be read: the first is {reasons[0]}.{advice}"
        )
    if part.optional:
        empty = reasons == EMPTY.reason
        notes.append(f"{content.name!r} is empty in {empty.sum():,} rows, which go by the others.")
        rows, reasons = rows[~empty], reasons[~empty]
    if len(rows):
        ids = data.ids_of(rows[:_NAMED]).to_pylist()
        named = "; ".join(f"{name!r} is {why}" for name, why in zip(ids, reasons, strict=False))
        more = f"; and {len(rows) - _NAMED:,} more" * (len(rows) > _NAMED)
        fate = "get low confidence, as `unreached`"
        if part.optional:
            fate = "go by their other columns"
        job.warn(
            f"{len(rows):,} of the {content.kind}s in {content.name!r} cannot be used. By id: "
            f"{named}{more}.",
            f"Unless you labelled them, those rows {fate}. Mend them, or leave them out.{advice}",
        )
    return notes


def _warn_of_partly_read(
    data: Dataset, content: Content, vectors: Vectors, config: Config, job: Job
) -> None:
    if len(rows := np.flatnonzero(vectors.partly_read)):
        job.warn(
            f"{len(rows):,} of the {content.kind}s in {content.name!r} have over "
            f"{config.backbone.max_tokens:,} tokens, and only their start was read. By id: "
            f"{listed(data.ids_of(rows).to_pylist())}.",
            "Unless you labelled them, those rows are not accepted. To read on, raise "
            "backbone.max_tokens.",
        )


def warn_of_lost_rows(lost: list, long: list, job: Job, rows: str = "rows") -> None:
    """Warn of the rows, by id, that a model could not read or read only in part."""
    if lost:
        job.warn(
            f"{len(lost):,} {rows} have a text or image that cannot be read. "
            f"By id: {listed(lost)}.",
            "They get low confidence, as `unreached`. Mend them, or leave them out.",
        )
    if long:
        job.warn(
            f"Only the start of the text was read in {len(long):,} {rows}, which are not "
            f"accepted. By id: {listed(long)}.",
            "To read on, make the model again with a higher backbone.max_tokens.",
        )
