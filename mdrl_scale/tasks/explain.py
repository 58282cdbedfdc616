"""`task=explain`: the scores of some rows, and the nearest labelled rows behind them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import scipy.sparse as sp

from mdrl_scale.config import Config, DataSettings
from mdrl_scale.config.schema import parse
from mdrl_scale.data.content.rows import ContentRows, still_unembedded
from mdrl_scale.data.rows import Rows
from mdrl_scale.errors import InputError
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.reviews.kept import earlier_labels
from mdrl_scale.load import load_dataset, read_new_rows
from mdrl_scale.load.model import load_model
from mdrl_scale.load.remembered import Memory
from mdrl_scale.model.model import Model, find_model
from mdrl_scale.output.results import PREDICTIONS, SCORES, parquet_files
from mdrl_scale.remote.paths import as_path
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, DamagedError, write_json
from mdrl_scale.targets import Target
from mdrl_scale.targets.wording import as_text
from mdrl_scale.text import as_list, printable

_NEAREST = 5


def run(config: Config, job: Job) -> Outcome:
    """Explain rows of `data.path` if it is set, and otherwise rows of the model's own run."""
    folder = find_model(Path(str(config.model)).expanduser())
    model = load_model(config, job)
    ids = list(dict.fromkeys([config.ids] if isinstance(config.ids, str) else config.ids or []))
    if not ids:
        raise InputError("ids is empty. Name the rows to explain, such as ids=[17,42].")
    features = _features(ids, config, model, folder.parent, job)
    stored = {} if config.data.path else _stored_scores(folder.parent / SCORES, model, ids)
    examples, target, found = model.examples, model.target, model.predict(features, job)
    distances, nearest = _nearest(features, model, job)
    predicted = target.display.score_columns(found.scores, target.decision)
    decided = target.display.as_given(found.values)
    written = _stored_labels(folder.parent / PREDICTIONS, ids) if stored else {}
    rows = []
    for place, name in enumerate(ids):
        given = _given(examples.labels.take(nearest[place]))
        near = zip(nearest[place], given, distances[place], strict=True)
        # The model does not know a given label, so the run's own files come first.
        by_scores = target.display.label_by_scores(stored[name]) if name in stored else None
        rows.append(
            {
                "id": name,
                "label": written.get(name, by_scores or as_text(decided[place])),
                "far": bool(found.far[place]),
                "scores": stored.get(name) or _shown(predicted, place, target),
                "nearest_labelled": [
                    {"id": examples.ids[row], **label, "distance": float(distance)}
                    for row, label, distance in near
                ],
            }
        )
    if job.ranks.first:
        write_json(Path(config.output, "explanation.json"), rows)
    text = [printable(line) for row in rows for line in _lines(row, target)]
    if not examples.ids:
        text.append("The model learnt from no labelled row, so there is none to show beside these.")
    return Outcome({"files": ["explanation.json"], "text": text})


def _nearest(features: Rows, model: Model, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and places of each row's nearest labelled rows, if the run had any."""
    if not model.examples.ids:
        return np.empty((features.shape[0], 0)), np.empty((features.shape[0], 0), np.int64)
    return model.examples.reference.nearest(model.transform(features, job), _NEAREST, job)


def _given(labels: Labels) -> Iterator[Bundle]:
    """Yield each row's label. A row that is partly labelled also lists what is not known."""
    target = labels.target
    for known, label in zip(labels.known, target.display.as_given(labels.values), strict=True):
        unknown = {} if known.all() else {"unknown": target.classes[~known].tolist()}
        yield {"label": as_text(label), **unknown}


def _features(ids: list[str], config: Config, model: Model, run: Path, job: Job) -> Rows:
    settings = config.data
    if settings.path is None:
        stored = model.featuriser.stored_features(ids)
        return _rows_of_the_run(ids, model, run, job) if stored is None else stored
    found: dict[str, Rows] = {}
    for names, block in read_new_rows(settings, model.featuriser):
        for row, name in _among(names, ids):
            found[name] = still_unembedded(block, np.array([row]))
    if missing := [name for name in ids if name not in found]:
        raise InputError(f"{settings.path} has no row with the id {missing[0]!r}. Check `ids`.")
    return _stacked([found[name] for name in ids])


def _rows_of_the_run(ids: list[str], model: Model, run: Path, job: Job) -> Rows:
    if "data_key" not in model.about:
        raise InputError("This model was fitted from Python. Name its rows with data.path=FILE.")
    settings = parse(DataSettings, model.about["config"]["data"])
    lender, others = earlier_labels(run)
    named = as_list(settings.labels)
    # An array may take its ids from the first file of labels.
    labels = [path for path in lender or named[:1] if settings.id and as_path(path).exists()]
    apart = Memory(replace(settings, labels=named + others))  # they may lie among the data
    if isinstance(settings.classes, str) and not as_path(settings.classes).exists():
        settings = replace(settings, classes=None)  # the features owe nothing to the list
    quiet = replace(job, warnings=[], logs_warnings=False)  # the run gave them, with all its labels
    bare = replace(settings, labels=labels, edges=None)
    data = load_dataset(bare, quiet, need_labels=False, memory=apart)
    if data.key != model.about["data_key"]:
        raise InputError(
            f"{settings.path} has changed since the run. To explain its rows as new ones, "
            "name it with data.path."
        )
    rows = data.rows_of(ids)
    if data.content or not data.variant:
        cells = [content.take(rows) for content in data.content]
        return model.featuriser.beside_vectors(data.features[rows], cells)
    # A model of format 1 has other features of this file than a new run would.
    found, first = {}, 0
    for names, block in read_new_rows(replace(settings, id=None), model.featuriser):
        here = rows[(rows >= first) & (rows < first + len(names))]
        found.update({row: block[[row - first]] for row in here})
        first += len(names)
    return _stacked([found[row] for row in rows])


def _stacked(rows: list) -> Rows:
    if isinstance(rows[0], ContentRows):
        return reduce(ContentRows.joined, rows)
    return sp.vstack(rows, "csr") if sp.issparse(rows[0]) else np.vstack(rows)


def _stored_scores(path: Path, model: Model, ids: list[str]) -> dict[str, dict[str, float]]:
    """Return the run's own scores of the rows, or none if the model has left its run folder."""
    stored = {}
    for batch in _batches(path):
        if (batch.schema.metadata or {}).get(b"run_key") != model.about["run_key"].encode():
            return {}
        columns = dict(zip(batch.schema.names[1:], batch.columns[1:], strict=True))
        for row, name in _among(batch["id"], ids):
            stored[name] = _shown(columns, row, model.target)
    return stored


def _stored_labels(path: Path, ids: list[str]) -> dict[str, str]:
    """Return the labels that the run wrote, which need not be the likeliest ones."""
    batches = _batches(path, ["id", "label"])
    return {
        name: as_text(one["label"][row]) for one in batches for row, name in _among(one["id"], ids)
    }


def _batches(path: Path, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Yield the rows of one of the run's results, or none if it is gone."""
    for part in parquet_files(path):
        try:
            with pyarrow.parquet.ParquetFile(part, page_checksum_verification=True) as file:
                yield from file.iter_batches(columns=columns)
        except FileNotFoundError:
            return
        except (OSError, pa.ArrowException) as error:
            raise DamagedError(part, str(error).splitlines()[0]) from None


def _shown(columns: dict[str, pa.Array], row: int, target: Target) -> dict[str, float]:
    return target.display.named_scores({name: column[row] for name, column in columns.items()})


def _among(names: pa.Array, wanted: list[str]) -> Iterator[tuple[int, str]]:
    import pyarrow.compute as pc

    text = names.cast(pa.string())
    for row in pc.indices_nonzero(pc.is_in(text, pa.array(wanted))).to_pylist():
        yield row, text[row].as_py()


def _lines(row: Bundle, target: Target) -> Iterator[str]:
    scores = target.display.explained(row["label"], row["scores"])
    yield f"Row {row['id']}: {scores}" + (" (far from all rows of the run)" if row["far"] else "")
    for near in row["nearest_labelled"]:
        label = target.display.rounded(near["label"])
        if "unknown" in near:
            label += f" (not known: {', '.join(map(str, near['unknown']))})"
        yield f"  near row {near['id']}, labelled {label}, at {near['distance']:.3g}"
