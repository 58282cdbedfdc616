"""Write the questions out, with the content of their rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.config import DataSettings
from mdrl_scale.data import Dataset
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews.fingerprinting import take_fingerprints
from mdrl_scale.labels.reviews.kept import REVIEW, label_paths
from mdrl_scale.labels.reviews.row_content import RowContent
from mdrl_scale.review.excerpts import open_source, read_excerpts
from mdrl_scale.review.label_studio import INTERFACE, TASKS, StudioProject
from mdrl_scale.review.page import Page, picture_sides
from mdrl_scale.review.questions import Question
from mdrl_scale.review.table import as_table, needs_mark, with_content, write_table
from mdrl_scale.runtime.job import Job


@dataclass(frozen=True)
class Review:
    """The contents of `review.csv`, `review.html` and the files for Label Studio."""

    table: pa.Table
    page: Page
    studio: Callable[[], StudioProject]
    settings: DataSettings

    @classmethod
    def of(
        cls,
        questions: list[Question],
        data: Dataset,
        settings: DataSettings,
        job: Job,
        telling: Sequence[str] = (),
    ) -> "Review":
        """A collective: read the questions' rows. `telling` names the most used columns first."""
        # Whatever else is known of an audit row, none of it may reach the user.
        asked = [
            Question(one.row, "audit", draw=one.draw) if one.reason == "audit" else one
            for one in questions
        ]
        excerpts = read_excerpts(picture_sides(asked), data, settings, job, telling)
        rows = [one.row for one in asked]
        prints = _fingerprints(rows, data, settings, job)
        table = with_content(as_table(data, asked), asked, excerpts, prints, settings)
        page = Page.of(asked, data, excerpts, prints, telling)
        return cls(table, page, partial(StudioProject.of, asked, data, excerpts, prints), settings)

    def write(
        self, folder: Path, job: Job, label_studio: bool = False, earlier: list[str] | None = None
    ) -> list[str]:
        """Write the files on the first rank, and return their names.

        `earlier` are the files of labels that the next command must name, if not all so far.
        """
        if job.ranks.first:
            write_table(folder, self.table, job, self.settings)
            marked = needs_mark(self.settings.encoding)
            earlier = label_paths(self.settings) if earlier is None else earlier
            self.page.write(folder / "review.html", earlier, marked)
            if label_studio:
                self.studio().write(folder)
        return [REVIEW, "review.html", *[TASKS, INTERFACE] * label_studio]


def _fingerprints(rows: list[int], data: Dataset, settings: DataSettings, job: Job) -> list[str]:
    """A collective: return a fingerprint of each row, unless the rows have ids."""
    if not rows or data.ids is not None or settings.path is None:
        return []
    try:
        source = open_source(data, settings, job)
        content = RowContent(source, data.featuriser, data.content, len(data), settings, job)
        return [one.as_cell() for one in take_fingerprints(content, data.key, np.array(rows))]
    except InputError as error:  # no reason to lose the results of a long job
        job.warn(
            f"The rows to review are known only by their number. {error}",
            "Do not add, remove or sort rows before you have used the answers, or run again.",
        )
        return []
