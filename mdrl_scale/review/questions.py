"""What the user is asked about one row, in `review.csv` and on the review page."""

from dataclasses import dataclass, field

from mdrl_scale.labels.answers import Reason

LIKELIEST = 5  # classes that are shown
EXAMPLES = 4  # labelled rows that are shown
Label = int | str  # see `Display.for_review`


@dataclass(frozen=True)
class Said:
    """What a weak source or a file of answers said of a row."""

    who: str
    text: str
    label: Label | None = None  # None if the text names no class


@dataclass(frozen=True)
class Question:
    """A row to review, and why. An audit row has only `draw`, as a hint would bias its answer."""

    row: int
    reason: Reason
    suggested: Label | None = None
    current: Label | None = None  # its label in the predictions: for a suspect, the given one
    confidence: float | None = None  # the model's, in `current`
    score: float | None = None  # how firmly a suspect is contradicted, or an unknown row's novelty
    group: int | None = None  # of unknown rows, from 1
    draw: str | None = None  # an audit row's place (see `draw_note`), or `live`
    likeliest: list[tuple[int, float]] = field(default_factory=list)  # with their probabilities
    examples: list[tuple[int, Label]] = field(default_factory=list)  # nearest labelled rows
    said: list[Said] = field(default_factory=list)
