"""A fitted model: labels new rows with no retraining and no graph."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mdrl_scale.backend.arrays import Array, placed_like, to_device, to_host
from mdrl_scale.backend.precision import full_precision
from mdrl_scale.backend.row_runs import blas_threads_for
from mdrl_scale.config import Config
from mdrl_scale.config.backbone import BackboneSettings
from mdrl_scale.config.review import USUAL_PRECISION
from mdrl_scale.data import Featuriser, load_featuriser
from mdrl_scale.data.content.embed import content_featuriser
from mdrl_scale.data.content.rows import ContentRows
from mdrl_scale.data.rows import Rows, blocks, stored_width
from mdrl_scale.embed.own_code import named_classes, refuse_other_classes
from mdrl_scale.embed.space import Space
from mdrl_scale.errors import InputError, warn_in_python
from mdrl_scale.graph.reference import Reference
from mdrl_scale.labels.labels import Labels
from mdrl_scale.model import migrations
from mdrl_scale.model.predictors import Predictor, load_predictor, points_in, space_key
from mdrl_scale.model.student import Student
from mdrl_scale.model.text_student import TextStudent
from mdrl_scale.predictions import PREDICTED, UNREACHED, Assessment, Predictions
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import (
    Bundle,
    DamagedError,
    checked_index,
    load_bundle,
    save_bundle,
)
from mdrl_scale.targets import Blend, Scores, Target
from mdrl_scale.targets.parts import Decision
from mdrl_scale.trust.acceptance import Acceptance, Threshold
from mdrl_scale.trust.correction import Correction
from mdrl_scale.trust.coverage import Coverage
from mdrl_scale.trust.judgement import Judgement
from mdrl_scale.trust.novelty import Novelty

_FILE_BROWSER_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}

# Which of a row's scores to assess: all, only the best of many classes, or none. Scores take nine
# tenths of the time, so they are skipped where only novelty or coverage is asked for.
Keep = Literal["all", "best", "none"]


@dataclass(frozen=True)
class Examples:
    """The labelled rows in the main space, to show what lies behind a prediction."""

    reference: Reference
    labels: Labels
    ids: list[str]


@dataclass(frozen=True)
class Model:
    """All that is needed to label new rows: how to read, score, doubt and accept them."""

    featuriser: Featuriser
    space: Space  # the embedding of the blend's main member
    predictors: list[Predictor]
    blend: Blend
    novelty: Novelty
    coverage: Coverage
    examples: Examples
    about: Bundle  # the run's settings and its estimate
    student: Student | None = None  # if the graphs held only some of the rows
    text_student: TextStudent | None = None  # if the backbone embedded only some of them
    acceptance: Acceptance | None = None  # None if no labels have judged the model
    correction: Correction | None = None  # of the probabilities, if an audit called for one
    precision: float | None = None  # that accepted rows should have, in place of the run's

    @property
    def target(self) -> Target:
        return self.examples.labels.target

    @cached_property
    def threshold(self) -> Threshold:
        """The confidence from which rows are accepted. If unjudged, it is the precision itself."""
        if self.acceptance is None:
            precision = self.precision or USUAL_PRECISION
            return Threshold(precision, precision, False)
        return self.acceptance.threshold(self.precision)

    def predict(self, features: Rows, job: Job) -> Predictions:
        """Label the rows whose features `featuriser` made. Every interface calls this."""
        found = self.assess_all(features, job)
        found.doubt(self.target, self.correction)
        cut = self.novelty.cut
        acceptable = found.eligible(cut, self.coverage.audited)
        return Predictions.decide(found, self.target, acceptable, self.threshold.confidence, cut)

    def warm_up(self, features: Rows, job: Job) -> None:
        """Build each index and load each kernel that any row may need, with the help of these."""
        block = next(self._blocks(features, job))
        self._blended(block, job)
        for owner in filter(None, [self, self.text_student]):
            reference = owner.novelty.reference
            reference.nearest(to_device(reference.points[:1], job.device), 1, job)

    def assess_all(self, features: Rows, job: Job, keep: Keep = "all") -> Assessment:
        """Assess any number of rows, a block at a time."""
        if not features.shape[0]:
            return Assessment.empty(self.target)
        if self.text_student is not None and isinstance(features, ContentRows):
            spans = blocks(slice(0, features.shape[0]), self.block_width(features))
            found = [self._by_text_student(features.take(span), job, keep) for span in spans]
        else:
            found = [self.assess(block, job, keep) for block in self._blocks(features, job)]
        return Assessment.joined(found)

    def assess(self, block: Any, job: Job, keep: Keep) -> Assessment:
        """Score one block on the job's device, and find the reasons to doubt its rows."""
        # Each step would otherwise set these anew, which for a few rows takes longer than its work.
        with full_precision(), blas_threads_for(block.shape[0] * block.shape[1] ** 2):
            scores = self._kept(lambda: self._scores(block, job), block.shape[0], keep)
            novelty, far = map(to_host, self.novelty.measure(block, job))
        covered = self.coverage.covers_novelty(novelty)
        if self.coverage.reads_rows:
            covered &= to_host(self.coverage.covers(block, job.device))
        # An unreadable row has a stand-in for its vector, whose distance says nothing.
        unreadable = to_host(self.featuriser.unreadable(block))
        novelty[unreadable], far[unreadable] = 0, False
        sources = np.where(far | unreadable, UNREACHED, PREDICTED).astype(np.int8)
        partly_read = to_host(self.featuriser.partly_read(block))
        return Assessment(scores, sources, novelty, covered, far, unreadable, partly_read)

    def scores(self, features: Rows, job: Job) -> np.ndarray:
        """Return the rows' predictions, not lowered for far, uncovered or unreadable rows."""
        return np.vstack([to_host(self._scores(one, job)) for one in self._blocks(features, job)])

    def transform(self, features: Rows, job: Job) -> np.ndarray:
        """Return the rows in the main space."""
        pieces = self._blocks(features, job)
        return np.vstack([to_host(self.space.on_device(block, job.device)) for block in pieces])

    def block_width(self, features: Rows) -> int:
        """Return the most numbers that a row takes while it is predicted."""
        return max(stored_width(features), 4 * self.target.width, 128)

    def judged(self, judgement: Judgement) -> "Model":
        """Return the model with its job's decision, acceptance, coverage and correction."""
        return replace(
            self._with_decision(judgement.labels.target.decision),
            coverage=judgement.coverage,
            acceptance=judgement.acceptance,
            correction=judgement.correction,
        )

    def with_backbones(self, settings: BackboneSettings) -> "Model":
        """Return the model with its backbones where `settings` names them, and as it asks."""
        student = self.text_student if settings.student else None
        return replace(self, featuriser=self.featuriser.moved(settings), text_student=student)

    def deciding(
        self, objective: str | None, costs: Mapping[str, float] | None, precision: float | None
    ) -> "Model":
        """Return the model with these settings in place of its run's, where they are given."""
        model, own = replace(self, precision=precision), self.about["config"]
        if objective is None and costs is None:
            return model
        costs = own["costs"] if costs is None else costs
        return model._with_decision(
            self.target.decision.as_set(objective or own["objective"], costs)
        )

    def save(self, folder: Path) -> None:
        check_replaceable(folder)
        points, ids = self.examples.reference.points, self.examples.ids
        state = {
            "featuriser": self.featuriser.state(),
            "space": self.space.state(),
            "predictors": [predictor.state() for predictor in self.predictors],
            **self.blend.state(),
            "novelty": self.novelty.state(),
            "examples": {"reference": points, "labels": self.examples.labels.state(), "ids": ids},
            "about": self.about,
            "student": self.student and self.student.state(),
            "text_student": self.text_student and self.text_student.state(),
            "acceptance": self.acceptance and self.acceptance.state(),
            "coverage": self.coverage.state(),
            "correction": self.correction and self.correction.state(),
        }
        save_bundle(folder, state)

    @classmethod
    def load(
        cls,
        folder: Path,
        trust_code: bool = False,
        warn: Callable[[str, str], None] = warn_in_python,
    ) -> "Model":
        """Read a model folder, or a run folder that holds one.

        One that names an encoder's class is refused without `trust_code`. With it, `warn` is
        called before the import.
        """
        folder = find_model(folder)
        stored, format = load_bundle(folder), checked_index(folder)["format"]
        if not migrations.is_model(stored):
            raise InputError(
                f"{folder} is not a model, or its index.json is damaged. Name the output folder of "
                "an earlier run."
            )
        if not trust_code:
            way_out = (
                "If you trust the model and that module, add trust_code=true to the command, or "
                "trust_code=True to `load`."
            )
            refuse_other_classes(stored, set(), folder, way_out)
        for name in sorted(named_classes(stored)):
            warn(
                f"{folder} names the encoder {name!r}. Importing it now runs its module's code.",
                "Set trust_code only for models that you trust.",
            )
        try:
            model = cls._from_state(migrations.upgrade(stored, format))
            if format == 1:
                model._try_out()
        except InputError as error:
            raise InputError(f"{folder}: {error}") from None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"its parts do not fit index.json: {type(error).__name__}: {error}"
            raise DamagedError(folder, cause.splitlines()[0]) from None
        return model

    @classmethod
    def _from_state(cls, state: Bundle) -> "Model":
        examples = state["examples"]
        labels = Labels.from_state(examples["labels"])
        link = labels.target.link
        return cls(
            load_featuriser(state["featuriser"]),
            Space.from_state(state["space"]),
            [load_predictor(one, link) for one in state["predictors"]],
            link.blend.from_state(state),
            Novelty.from_state(state["novelty"]),
            Coverage.from_state(state["coverage"]),
            Examples(Reference(examples["reference"]), labels, examples["ids"]),
            state["about"],
            state["student"] and Student.from_state(state["student"]),
            state.get("text_student") and TextStudent.from_state(state["text_student"]),
            state["acceptance"] and Acceptance.from_state(state["acceptance"]),
            state["correction"] and Correction(**state["correction"]),
        )

    def _try_out(self) -> None:
        """Use each part once, to find damage in a model that was stored with no checksums."""
        row, job = np.zeros((1, self.featuriser.width), np.float32), Job()
        self.predict(row, job)
        self.examples.reference.nearest(self.transform(row, job), 1, job)
        if ("data_key" in self.about) != ("run_key" in self.about):
            raise KeyError("data_key and run_key")
        try:
            Config.from_dict(self.about["config"])
        except InputError as error:
            raise ValueError(error) from None

    def _with_decision(self, decision: Decision) -> "Model":
        labels = self.examples.labels.with_decision(decision)
        return replace(self, examples=replace(self.examples, labels=labels))

    def _kept(self, scores: Callable[[], Array], rows: int, keep: Keep) -> Scores:
        if keep == "none":
            return Scores.dense(np.empty((rows, 0), np.float32))
        return (
            self.target.collect([scores()]) if keep == "best" else Scores.dense(to_host(scores()))
        )

    def _by_text_student(self, rows: ContentRows, job: Job, keep: Keep) -> Assessment:
        """Assess the rows by their raw text, and by the backbone where that leaves any doubt."""
        assert self.text_student is not None
        lexical = content_featuriser(self.featuriser).lexical(rows.table, rows.cells)
        found, sure = self.text_student.assess(lexical, self.target, job)
        sure &= replace(self.coverage, resemblance=None).covers(lexical.features, "cpu")
        kept = self._kept(lambda: found.scores.values, len(found), keep)
        found = replace(found, scores=kept).take(sure)
        if sure.all():
            return found
        others = self.assess(to_device(rows[~sure], job.device), job, keep)
        return Assessment.interleaved(sure, found, others)

    def _scores(self, block: Any, job: Job) -> Array:
        """Return the student's predictions where it is sure, and otherwise the blend's."""
        if self.student is None:
            return self._blended(block, job)
        found, sure = self.student.predict(block, self.target.link, job)
        if not sure.all():
            found[~sure] = self._blended(block[placed_like(~sure, block)], job)
        return found

    def _blended(self, block: Any, job: Job) -> Array:
        total, points = 0, {}
        for one, key in zip(self.predictors, self._space_keys, strict=True):
            if key not in points:
                points[key] = points_in(one.space, block, job)
            total = total + one.scores(block, job, points[key])
        return self.blend.link(to_device(total, job.device))

    @cached_property
    def _space_keys(self) -> list[Hashable]:
        return [space_key(one.space) for one in self.predictors]

    def _blocks(self, features: Rows, job: Job) -> Iterator[Any]:
        """Yield the rows a block at a time, on the job's device if they are dense."""
        spans = blocks(slice(0, features.shape[0]), self.block_width(features))
        return (to_device(features[span], job.device) for span in spans)


def find_model(folder: Path) -> Path:
    """Return the model's folder, given that folder or the run folder that holds it."""
    for place in (folder / "model", folder):
        if (place / "index.json").is_file():
            return place
    raise InputError(
        f"There is no model in {folder} (no index.json). Name the output folder of a finished run."
    )


def check_replaceable(folder: Path) -> None:
    """Refuse a folder that holds anything but an earlier model, since saving replaces it."""
    names = {file.name for file in folder.iterdir()} if folder.is_dir() else set()
    index = ""
    if "index.json" in names:
        index = (folder / "index.json").read_text(encoding="utf-8", errors="replace")
    ours = {"index.json", *re.findall(r'"([^"]+\.npy)"', index)} if '"format":' in index else set()
    others = sorted(names - ours - _FILE_BROWSER_LITTER)
    if "examples.reference.npy" in names and others:
        checked_index(folder)  # a model's own files seem foreign once its index is damaged
    if others or folder.is_file():
        example = f", such as {others[0]}" if others else ""
        raise InputError(f"{folder} holds other files{example}. Move them, or name another folder.")
