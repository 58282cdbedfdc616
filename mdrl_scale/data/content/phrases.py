"""Embed short texts, such as the names of classes, in the space of a column's frozen vectors."""

import re

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.config.backbone import IMAGE_AND_TEXT
from mdrl_scale.data.content.column import Content, Values, objects
from mdrl_scale.data.content.modality import MODALITIES
from mdrl_scale.data.content.vectors import embed_column
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job

_JOINT = re.compile(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])")  # as in lost_card and SeaLake, but not iPhone


def class_phrases(data: Dataset, column: str, names: list[str], described: list[str]) -> list[str]:
    """Return each class's description as it is, or else its name as a cell would be captioned."""
    modality = next(one.modality for one in data.content if one.name == column)
    pairs = zip(names, described, strict=True)
    return [told or modality.caption.format(_JOINT.sub(" ", name)) for name, told in pairs]


def embed_phrases(
    data: Dataset, column: str, phrases: list[str], config: Config, job: Job
) -> np.ndarray | None:
    """A collective: return a unit vector for each phrase, or None if the backbone reads no text.

    The data set is embedded already. The vectors are cached as those of a column are.
    """
    frozen, width = data.featuriser.embedders[column].versions[0], data.vectors[column][0].shape[1]
    reader = MODALITIES[frozen.kind].phrase_embedder(frozen, width, job.device)
    if reader is None:
        return None
    cells = Content.scan(Values("phrases", "text", objects(phrases)), job)
    return embed_column(cells, reader, config.trainer.mixed_precision, job)[:]


def check_reads_text(data: Dataset, config: Config, job: Job) -> None:
    """A collective: refuse rows that cannot be compared with class names, before any is embedded.

    It is for a job that has nothing but those names to go by.
    """
    if any(one.modality.reads_phrases(data, config, job) for one in data.content):
        return
    cause, way = "these rows have no text or image to compare them with", "Name one in data.text"
    if any(one.kind == "image" for one in data.content):
        cause = f"{config.backbone.image} reads no text, so it cannot compare images with them"
        way = f"Leave backbone.image out, which then is {IMAGE_AND_TEXT}"
    raise InputError(
        f"No row has a label, so there are only the names of the classes to go by. But {cause}. "
        f"{way}, or label a few rows: task=suggest picks them."
    )
