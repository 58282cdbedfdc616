"""Give a data set the features of its texts and images, and tell of those that have none."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.cells import EMPTY, ONLY_MARKUP, UNKNOWN_SCRIPT
from mdrl_scale.backbone.hub import require_extra
from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.config import Config
from mdrl_scale.config.backbone import MULTILINGUAL, BackboneSettings, Kind
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.featuriser import ContentFeaturiser, Part, relied_on
from mdrl_scale.data.content.footprint import check_embedding_memory
from mdrl_scale.data.content.vectors import Vectors, embed_column
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.formats.matrices import SideBySide
from mdrl_scale.data.image.survey import image_reading
from mdrl_scale.data.text.survey import TextSurvey, survey_texts, text_reading
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key
from mdrl_scale.text import listed

_OFTEN = 0.05  # a column that is empty in this share of the rows is optional
_NAMED = 10
_PATHS = " A relative path starts at the table's folder, or else at the working folder."


def find_backbone(kind: Kind, settings: BackboneSettings, job: Job) -> BackboneSpec:
    """A collective. Only the first rank downloads."""
    first = job.ranks.first
    return gather_or_raise(lambda: first and BackboneSpec.find(kind, settings), job.ranks)[0]  # type: ignore[return-value]


def embed_content(data: Dataset, config: Config, job: Job) -> Dataset:
    """A collective. A data set with no content, or with its vectors already, stays as it is."""
    featuriser = data.featuriser
    if not isinstance(featuriser, ContentFeaturiser) or featuriser.parts:
        return data
    specs, notes = _backbones(data, config, job)
    parts, vectors = [], {}
    for content, spec in zip(data.content, specs, strict=True):
        found = vectors[content.name] = embed_column(
            content, spec, config.trainer.mixed_precision, job
        )
        empty = [place for place, reason in found.reasons.items() if reason == EMPTY.reason]
        has_others = featuriser.table is not None or len(data.content) > 1
        optional = has_others and bool(np.isin(found.index, empty).mean() >= _OFTEN)
        parts.append(Part(content.name, replace(spec, probe=found.probe), found.shape[1], optional))
        notes += _tell_of_unreadable(data, content, found, optional, spec, job)
        _warn_of_too_long(data, content, found, config.backbone, job)
    featuriser = replace(featuriser, parts=parts)
    lost = relied_on(featuriser, [one.unreadable for one in vectors.values()])
    data = replace(data, notes=data.notes + notes, unreadable=lost)
    return _with_parts(data, featuriser, {name: [one] for name, one in vectors.items()})


def _backbones(data: Dataset, config: Config, job: Job) -> tuple[list[BackboneSpec], list[str]]:
    """A collective: return each column's backbone, with how it reads the column, and notes."""
    require_extra()
    settings, texts = config.backbone, [one for one in data.content if one.kind == "text"]

    def survey() -> dict[str, TextSurvey]:
        return {one.name: survey_texts(one, data, settings) for one in texts if job.ranks.first}

    surveys, specs, notes = gather_or_raise(survey, job.ranks)[0], [], []
    if not all(one.is_english for one in surveys.values()):
        settings = replace(settings, text=MULTILINGUAL)
    kinds = dict.fromkeys(one.kind for one in data.content)
    found = {kind: find_backbone(kind, settings, job) for kind in kinds}
    for content in data.content:
        spec = found[content.kind]
        check_embedding_memory(content, spec, config, job)
        notes.append(f"Read {content.name!r} as {content.kind}s, with {spec.name}.")
        if content.kind == "image":
            reading = image_reading(content, job)
        else:
            reading = text_reading(surveys[content.name], spec, settings)
            notes += surveys[content.name].notes(content.name, reading)
        specs.append(replace(spec, reading=reading))
    return specs, notes


def backbone_of(data: Dataset, column: str) -> BackboneSpec:
    assert isinstance(data.featuriser, ContentFeaturiser)
    return next(part.backbone for part in data.featuriser.parts if part.name == column)


def sample_content(data: Dataset, rows: np.ndarray) -> Dataset:
    """The features, cells and edges of some rows of an embedded data set."""
    if len(rows) == len(data):
        return data
    assert isinstance(data.features, SideBySide) and isinstance(data.featuriser, ContentFeaturiser)
    vectors = {
        name: [replace(one, index=one.index[rows]) for one in part]
        for name, part in data.vectors.items()
    }
    sample = Dataset(
        data.features.parts[0][rows],
        data.labels.take(rows),
        data.featuriser,
        content_key(data.key, rows),
        notes=[],
        edges=None if data.edges is None else data.edges[rows][:, rows],
        tails=data.tails,
        content=[one.sample(rows) for one in data.content],
    )
    return _with_parts(sample, data.featuriser, vectors)


def with_tuned(
    data: Dataset, tuned: Mapping[str, BackboneSpec], config: Config, job: Job
) -> Dataset:
    """A collective: with the vectors of tuned backbones beside the frozen ones, by column."""
    featuriser, vectors = data.featuriser, dict(data.vectors)
    assert isinstance(featuriser, ContentFeaturiser)
    for content in data.content:
        if content.name in tuned:
            found = embed_column(content, tuned[content.name], config.trainer.mixed_precision, job)
            vectors[content.name] = [vectors[content.name][0], found]
    parts = [replace(one, backbone=tuned.get(one.name, one.backbone)) for one in featuriser.parts]
    return _with_parts(data, replace(featuriser, parts=parts), vectors)


def _with_parts(data: Dataset, featuriser: ContentFeaturiser, vectors: dict[str, list]) -> Dataset:
    ordinary = data.features.parts[0] if isinstance(data.features, SideBySide) else data.features
    columns = [one for part in vectors.values() for one in part]
    features, key = SideBySide([ordinary, *columns]), content_key([one.key for one in columns])
    return replace(data, features=features, featuriser=featuriser, vectors=vectors, backbones=key)


def _tell_of_unreadable(
    data: Dataset, content: Content, vectors: Vectors, optional: bool, spec: BackboneSpec, job: Job
) -> list[str]:
    """Warns, and returns a note where nothing is amiss."""
    rows, notes = np.flatnonzero(vectors.unreadable), []
    reasons = np.array([vectors.reasons[place] for place in vectors.index[rows].tolist()], object)
    other = " To read markup as words, set backbone.clean_text=false." * (
        ONLY_MARKUP.reason in reasons
    )
    if UNKNOWN_SCRIPT.reason in reasons:
        such = f": backbone.text={MULTILINGUAL} knows most" * (spec.name != MULTILINGUAL)
        other += f" Name a backbone that knows their script{such}."
    if len(rows) == len(vectors.index):
        raise InputError(
            f"No {content.kind} of {content.name!r} can be read: the first is {reasons[0]}. Check "
            f"data.{content.kind}.{_PATHS * (content.kind == 'image')}{other}"
        )
    if optional:
        empty = reasons == EMPTY.reason
        notes.append(f"{content.name!r} is empty in {empty.sum():,} rows, which go by the others.")
        rows, reasons = rows[~empty], reasons[~empty]
    if len(rows):
        ids = data.ids_of(rows[:_NAMED]).to_pylist()
        named = "; ".join(f"{name!r} is {why}" for name, why in zip(ids, reasons, strict=False))
        more = f"; and {len(rows) - _NAMED:,} more" * (len(rows) > _NAMED)
        fate = "go by their other columns" if optional else "get low confidence, as `unreached`"
        job.warn(
            f"{len(rows):,} of the {content.kind}s in {content.name!r} cannot be used. By id: "
            f"{named}{more}.",
            f"Unless you labelled them, those rows {fate}. Mend them, or leave them out.{other}",
        )
    return notes


def _warn_of_too_long(
    data: Dataset, content: Content, vectors: Vectors, settings: BackboneSettings, job: Job
) -> None:
    if len(rows := np.flatnonzero(vectors.too_long)):
        ids = listed(data.ids_of(rows).to_pylist())
        job.warn(
            f"{len(rows):,} of the texts in {content.name!r} have over {settings.max_tokens:,} "
            f"tokens, and only their start was read. By id: {ids}.",
            "Unless you labelled them, those rows are not accepted. To read on, raise "
            "backbone.max_tokens.",
        )
