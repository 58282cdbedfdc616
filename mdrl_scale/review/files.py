"""Write the questions out, with the content of their rows."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from mdrl_scale.config import DataSettings
from mdrl_scale.data import Dataset
from mdrl_scale.data.formats.files import as_list
from mdrl_scale.review.excerpts import read_excerpts
from mdrl_scale.review.page import Page, picture_sides
from mdrl_scale.review.questions import Question
from mdrl_scale.review.table import as_table, needs_mark, with_content, write_table
from mdrl_scale.runtime.job import Job


@dataclass(frozen=True)
class Review:
    table: pa.Table
    page: Page
    settings: DataSettings

    @classmethod
    def of(
        cls, questions: list[Question], data: Dataset, settings: DataSettings, job: Job
    ) -> "Review":
        """A collective."""
        # Whatever else is known of an audit row, none of it may reach the user.
        asked = [
            Question(one.row, "audit", draw=one.draw) if one.reason == "audit" else one
            for one in questions
        ]
        excerpts = read_excerpts(picture_sides(asked), data, settings, job)
        table = with_content(as_table(data, asked), [one.row for one in asked], excerpts, settings)
        return cls(table, Page.of(asked, data, excerpts), settings)

    def write(self, folder: Path, job: Job) -> list[str]:
        """Only the first rank writes. Returns the names of the files."""
        if job.ranks.first:
            encoding, earlier = self.settings.encoding, as_list(self.settings.labels)
            if kept := write_table(folder, self.table, job, encoding):
                was = (folder / "review.csv").resolve()
                earlier = [
                    str(kept) if Path(name).expanduser().resolve() == was else name
                    for name in earlier
                ]
            self.page.write(folder / "review.html", earlier, needs_mark(encoding))
        return ["review.csv", "review.html"]
