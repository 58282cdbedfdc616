"""A fitted model: labels new rows with no retraining and no graph."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdrl_scale.backend.arrays import Array, namespace, placed_like, to_device, to_host
from mdrl_scale.config import BackboneSettings, Config
from mdrl_scale.config.review import USUAL_PRECISION
from mdrl_scale.data import Featuriser, load_featuriser
from mdrl_scale.data.content.featuriser import ContentFeaturiser
from mdrl_scale.data.rows import Rows, blocks, stored_width
from mdrl_scale.embed.own_code import named_classes, refuse_other_classes
from mdrl_scale.embed.space import Space
from mdrl_scale.errors import InputError, warn_in_python
from mdrl_scale.graph.reference import Reference
from mdrl_scale.model import migrations as format1
from mdrl_scale.model import predictors
from mdrl_scale.model.predictors import Predictor
from mdrl_scale.model.student import Student
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import (
    Bundle,
    DamagedError,
    checked_index,
    has_checksums,
    load_bundle,
    save_bundle,
)
from mdrl_scale.targets import TARGETS, Blend, Multiclass, Multilabel, Target
from mdrl_scale.trust.acceptance import Acceptance, Threshold
from mdrl_scale.trust.correction import Correction
from mdrl_scale.trust.coverage import Coverage
from mdrl_scale.trust.novelty import Novelty

_FILE_BROWSER_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Examples:
    """The labelled rows in the main space, to show what lies behind a prediction."""

    reference: Reference
    labels: Target
    ids: list[str]


class Assessment(NamedTuple):
    """A model's predictions for some rows, and the reasons for which it doubts them."""

    probabilities: Array  # with those doubts already applied
    novelty: Array
    far: Array
    unreadable: Array
    covered: Array

    @property
    def unreached(self) -> Array:
        return self.far | self.unreadable


@dataclass(frozen=True)
class Model:
    featuriser: Featuriser
    space: Space  # the main one
    predictors: list[Predictor]
    blend: Blend
    novelty: Novelty
    examples: Examples
    about: Bundle  # the run's settings and its estimate
    student: Student | None = None  # if the graphs held only some of the rows
    acceptance: Acceptance | None = None  # older models have none
    coverage: Coverage = field(default_factory=Coverage)
    correction: Correction | None = None  # by an audit

    @property
    def target(self) -> Target:
        return self.examples.labels

    @property
    def classes(self) -> np.ndarray:
        assert isinstance(self.target, Multiclass | Multilabel)
        return self.target.classes

    def probabilities(self, features: Rows, job: Job) -> np.ndarray:
        found = (self.assess_block(one, job) for one in self._blocks(features, job))
        return np.vstack([to_host(one.probabilities) for one in found])

    def assess(self, features: Rows, job: Job) -> Assessment:
        """Return `assess_block` of any number of rows, on the host."""
        found = (map(to_host, self.assess_block(one, job)) for one in self._blocks(features, job))
        return Assessment(*map(np.concatenate, zip(*found, strict=True)))

    def moved(self, settings: BackboneSettings) -> "Model":
        """With its backbones from the places that `settings` names."""
        if not isinstance(self.featuriser, ContentFeaturiser):
            return self
        return replace(self, featuriser=self.featuriser.moved(settings))

    def ready(self, device: str, mixed_precision: bool = True) -> "Model":
        """With its backbones, if it has any, loaded on the device."""
        if not isinstance(self.featuriser, ContentFeaturiser):
            return self
        return replace(self, featuriser=self.featuriser.ready(device, mixed_precision))

    def assess_block(self, block: Any, job: Job) -> Assessment:
        """Predict the rows of one block, on the job's device. Every prediction is made here."""
        if self.student is None:
            found = self._blended(block, job)
        else:
            found = self.student.probabilities(block, job)
            sure = namespace(found).amax(found, 1) >= self.student.least_confidence
            if not sure.all():
                found[~sure] = self._blended(block[placed_like(~sure, block)], job)
        _, novelty, far, unreadable, covered = self._doubts(block, job)
        found[unreadable] = self.target.unsure(found[unreadable])
        if not covered.all():
            found[~covered] = self.target.extrapolated(found[~covered])
        if self.correction is not None:
            found = self.correction(found)
        found[far] = self.target.unsure(found[far])  # last, so that no correction undoes it
        return Assessment(found, novelty, far, unreadable, covered)

    def unadjusted(self) -> "Model":
        """Return the model whose predictions no distance, coverage or audit has changed."""
        novelty = replace(self.novelty, radius=math.inf)
        return replace(self, novelty=novelty, coverage=Coverage(), correction=None)

    def is_covered(self, features: Rows, job: Job) -> np.ndarray:
        """Return a mask of the rows that are like those which the labels came from."""
        pieces = self._blocks(features, job)
        return np.concatenate([to_host(self._doubts(one, job).covered) for one in pieces])

    def unreadable(self, features: Any) -> np.ndarray:
        """The rows whose text or image was empty, or could not be read."""
        if not isinstance(self.featuriser, ContentFeaturiser):
            return np.zeros(features.shape[0], bool)
        return self.featuriser.unreadable(features)

    def too_long(self, features: Any) -> np.ndarray:
        """Return a mask of the rows that have a text of which only the start was read."""
        if not isinstance(self.featuriser, ContentFeaturiser):
            return np.zeros(features.shape[0], bool)
        return self.featuriser.too_long(features)

    def block_width(self, features: Rows) -> int:
        return max(stored_width(features), 4 * self.target.width, 128)

    def transform(self, features: Rows, job: Job) -> np.ndarray:
        pieces = self._blocks(features, job)
        return np.vstack([to_host(self.space.on_device(block, job.device)) for block in pieces])

    def is_far(self, features: Rows, job: Job) -> np.ndarray:
        pieces = self._blocks(features, job)
        return np.concatenate([to_host(self._doubts(one, job).far) for one in pieces])

    def novelty_of(self, features: Rows, job: Job) -> np.ndarray:
        pieces = self._blocks(features, job)
        return np.concatenate([to_host(self._doubts(one, job).novelty) for one in pieces])

    def threshold(self, precision: float | None = None) -> Threshold:
        """For `accept`. With nothing else to go by, each row must reach the precision itself."""
        if self.acceptance is None:
            return Threshold(precision or USUAL_PRECISION, precision or USUAL_PRECISION, False)
        return self.acceptance.threshold(precision)

    def deciding(self, objective: str | None, costs: Mapping[str, float] | None) -> "Model":
        """With those settings in place of its run's, where they are given."""
        if objective is None and costs is None:
            return self
        own = self.about["config"]
        costs = own.get("costs") if costs is None else costs
        return self.with_target(self.target.deciding(objective or own.get("objective"), costs))

    def with_target(self, target: Target) -> "Model":
        """With the same labelled rows, and the decision of `target`."""
        labels = replace(target, values=self.target.values)
        return replace(self, examples=replace(self.examples, labels=labels))

    def save(self, folder: Path) -> None:
        check_replaceable(folder)
        points, ids = self.examples.reference.points, self.examples.ids
        state = {
            "featuriser": self.featuriser.state(),
            "space": self.space.state(),
            "predictors": [predictor.state() for predictor in self.predictors],
            **self.blend.state(),
            "novelty": self.novelty.state(),
            "examples": {"reference": points, "labels": self.target.state(), "ids": ids},
            "about": self.about,
            "student": self.student and self.student.state(),
            "acceptance": self.acceptance and self.acceptance.state(),
            "coverage": self.coverage.state(),
            "correction": self.correction and self.correction.state(),
        }
        save_bundle(folder, format1.to_stored(state))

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
        stored = load_bundle(folder)
        if not format1.is_model(stored):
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
            model = cls._from_state(format1.from_stored(stored))
            if not has_checksums(folder):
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
        labels = TARGETS[examples["labels"]["name"]].from_state(examples["labels"])
        return cls(
            load_featuriser(state["featuriser"]),
            Space.from_state(state["space"]),
            [predictors.KINDS[one["kind"]](one) for one in state["predictors"]],
            labels.load_blend(state),
            Novelty.from_state(state["novelty"]),
            Examples(Reference(examples["reference"]), labels, examples["ids"]),
            state["about"],
            Student.from_state(state["student"]) if state.get("student") else None,
            Acceptance.from_state(state["acceptance"]) if state.get("acceptance") else None,
            Coverage.from_state(state["coverage"]) if "coverage" in state else Coverage(),
            Correction(**state["correction"]) if state.get("correction") else None,
        )

    def _try_out(self) -> None:
        """With no checksums to go by, use each part once, so that a broken one shows now."""
        row, job = np.zeros((1, self.featuriser.width), np.float32), Job()
        self.assess(row, job)
        self.examples.reference.nearest(self.transform(row, job), 1, job)
        if ("data_key" in self.about) != ("run_key" in self.about):
            raise KeyError("data_key and run_key")
        try:
            Config.from_dict(self.about["config"])
        except InputError as error:
            raise ValueError(error) from None

    def _doubts(self, block: Any, job: Job) -> Assessment:
        """Return the block's assessment with no probabilities, which cost the most."""
        novelty, far = (to_device(one, job.device) for one in self.novelty.measure(block, job))
        xp, coverage = namespace(far), self.coverage
        covered, unreadable = xp.ones_like(far), xp.zeros_like(far)
        if coverage.resemblance is not None or coverage.ranges is not None:
            covered &= coverage.covers(block, job.device)
        if coverage.most_novelty is not None:
            covered &= novelty <= coverage.most_novelty
        if isinstance(self.featuriser, ContentFeaturiser):
            unreadable = to_device(self.featuriser.unreadable(block), job.device)
        # An unreadable row has a stand-in for its vector, whose distance says nothing.
        novelty[unreadable] = 0
        return Assessment(None, novelty, far & ~unreadable, unreadable, covered)

    def _blended(self, block: Any, job: Job) -> Array:
        total = sum(one.scores(block, job) for one in self.predictors)
        return self.blend.link(to_device(total, job.device))

    def _blocks(self, features: Rows, job: Job) -> Iterator[Any]:
        """Dense blocks come on the job's device."""
        spans = blocks(slice(0, features.shape[0]), self.block_width(features))
        return (to_device(features[span], job.device) for span in spans)


def find_model(folder: Path) -> Path:
    for place in (folder / "model", folder):
        if (place / "index.json").is_file():
            return place
    raise InputError(
        f"There is no model in {folder} (no index.json). Name the output folder of a finished run."
    )


def check_replaceable(folder: Path) -> None:
    """Saving replaces the whole folder, so it may hold an earlier model and nothing else."""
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
