"""`task=predict`: label new rows with a saved model, a block at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.config import Config
from mdrl_scale.data import read_new_rows
from mdrl_scale.data.rows import blocks
from mdrl_scale.data.write import table_writer, write_predictions
from mdrl_scale.errors import InputError
from mdrl_scale.model import Model
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.finalise import PREDICTED, UNREACHED
from mdrl_scale.targets import Scores
from mdrl_scale.tasks.writing import prediction_table, result_files, score_table


def run(config: Config, job: Job) -> Outcome:
    if job.ranks.size > 1:
        raise InputError(
            "task=predict runs in one process. Set trainer.devices=1, and give each job a shard."
        )
    with job.clock.measure("read"):
        model = Model.load(Path(str(config.model)).expanduser(), config.trust_code, job.warn)
        new_rows = read_new_rows(config.data, model.featuriser)
    target, counts = model.target, np.zeros(3, np.int64)

    def labelled(ids: pa.Array, features: np.ndarray) -> tuple[pa.Table, pa.Table]:
        predictions, far = model.probabilities(features, job), model.is_far(features, job)
        predictions[far] = target.unsure(predictions[far])
        sources = np.where(far, UNREACHED, PREDICTED)
        counts[:] += np.bincount(sources, minlength=3)
        scores = Scores(predictions, target.width)
        table = prediction_table(ids, target, *target.decide(scores), sources)
        return table.append_column("far", pa.array(far)), score_table(ids, target, scores)

    def batches(write_scores: Callable[[pa.Table], None]) -> Iterator[pa.Table]:
        with job.watcher.progress("predict", None) as advance:
            for ids, features in new_rows:
                for span in blocks(slice(0, features.shape[0]), target.width):
                    job.stop_if_asked()
                    predictions, scores = labelled(ids[span], features[span])
                    write_scores(scores)
                    yield predictions
                    advance(span.stop - span.start)

    folder, also_csv = Path(config.output), new_rows.from_text
    with job.clock.measure("predict"), table_writer(folder / "scores.parquet") as write_scores:
        write_predictions(folder, batches(write_scores), also_csv=also_csv)
    if counts[UNREACHED]:
        job.warn(
            f"{counts[UNREACHED]:,} rows lie far from all that the model saw (column `far`).",
            "Check their units, or add them to the data and label some of them.",
        )
    return Outcome(
        {
            "data": {"rows": int(counts.sum()), "features": model.featuriser.width},
            "sources": {"predicted": int(counts[PREDICTED]), "unreached": int(counts[UNREACHED])},
            "files": result_files(also_csv),
        }
    )
