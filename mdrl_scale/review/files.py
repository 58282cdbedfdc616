"""Write the questions out, with the content of their rows."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from mdrl_scale.config import DataSettings
from mdrl_scale.data import Dataset
from mdrl_scale.review.questions import Question
from mdrl_scale.review.table import as_table, write_table
from mdrl_scale.runtime.job import Job


@dataclass(frozen=True)
class Review:
    table: pa.Table
    encoding: str | None

    @classmethod
    def of(
        cls, questions: list[Question], data: Dataset, settings: DataSettings, job: Job
    ) -> "Review":
        """A collective."""
        return cls(as_table(data, questions), settings.encoding)

    def write(self, folder: Path, job: Job) -> list[str]:
        """Only the first rank writes. Returns the names of the files."""
        if job.ranks.first:
            write_table(folder, self.table, job, self.encoding)
        return ["review.csv"]
