"""`task=predict`: label new rows with a saved model, a block at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.data import read_new_rows
from mdrl_scale.data.rows import blocks
from mdrl_scale.data.write import Predictions, write_predictions
from mdrl_scale.errors import InputError
from mdrl_scale.model import Model
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.settle import PREDICTED, UNREACHED, unsure


def run(config: Config, job: Job) -> Outcome:
    if job.ranks.size > 1:
        raise InputError(
            "task=predict runs in one process. Set trainer.devices=1, and give each job a shard."
        )
    with job.clock.measure("read"):
        model = Model.load(Path(str(config.model)).expanduser())
        new_rows = read_new_rows(config.data, model.encoding)
    counts = np.zeros(3, np.int64)

    def predictions() -> Iterator[Predictions]:
        with job.watcher.progress("predict", None) as advance:
            for ids, features in new_rows:
                for span in blocks(slice(0, len(features)), len(model.classes)):
                    job.stop_if_asked()
                    probabilities = model.probabilities(features[span], job)
                    far = model.is_far(features[span], job)
                    probabilities[far] = unsure(probabilities[far])
                    sources = np.where(far, UNREACHED, PREDICTED).astype(np.int8)
                    counts[:] += np.bincount(sources, minlength=3)
                    best = probabilities.argmax(axis=1), probabilities.max(axis=1)
                    yield ids[span], *best, sources, {"far": far}
                    advance(len(far))

    with job.clock.measure("predict"):
        folder = Path(config.output)
        write_predictions(folder, predictions(), model.classes, also_csv=new_rows.from_text)
    if counts[UNREACHED]:
        job.warn(
            f"{counts[UNREACHED]:,} rows lie far from all that the model saw (column `far`).",
            "Check their units, or add them to the data and label some of them.",
        )
    return Outcome(
        {
            "data": {"rows": int(counts.sum()), "features": model.encoding.width},
            "sources": {"predicted": int(counts[PREDICTED]), "unreached": int(counts[UNREACHED])},
            "files": ["predictions.parquet", *["predictions.csv"] * new_rows.from_text],
        }
    )
