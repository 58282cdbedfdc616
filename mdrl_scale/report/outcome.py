"""What a task hands to the page, the terminal and W&B."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Picture:
    """A sample of rows in two dimensions."""

    raw: np.ndarray
    learned: np.ndarray | None
    codes: np.ndarray  # class numbers, as predicted
    given: np.ndarray  # true where the user gave the label


@dataclass(frozen=True)
class Example:
    """One row's content. It is the user's data, so it stays out of `metrics.json`."""

    label: str
    id: str
    confidence: float
    texts: list[str]
    thumbnails: list[bytes]  # JPEG


@dataclass(frozen=True)
class Step:
    """What to do next. It names the user's files, so it stays out of `metrics.json`."""

    text: str
    command: str | None = None


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, Any]  # the content of metrics.json
    picture: Picture | None = None
    examples: list[Example] = field(default_factory=list)  # by class, the surest first
    step: Step | None = None
