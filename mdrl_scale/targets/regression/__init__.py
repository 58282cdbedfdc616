"""A number a row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, stdtrit

from mdrl_scale.backend.arrays import Array, namespace
from mdrl_scale.config import AcceptSettings
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.columnwise import FEWEST_OPEN, Columnwise
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.regression.blend import LinearBlend, fit_blend
from mdrl_scale.targets.regression.power import PowerScale
from mdrl_scale.targets.scores import Scores

LEVEL = 0.9  # of the interval
_NORMAL_REACH = 1.645  # deviations that hold `LEVEL` of a normal distribution
_MOST_BINS, _ROWS_A_BIN = 8, 10
_TOLERANCE = 0.5  # of the labels' spread
_NORMAL_QUARTILES = 1.349  # deviations between them
_SUSPECT = 3.5  # deviations
_BEYOND = 2  # times the usual error, for rows that the labels do not cover
# Gauss-Hermite quadrature
_POINTS, _MASSES = np.array([-1, 0, 1]) * math.sqrt(3), np.array([1, 4, 1]) / 6


@dataclass(frozen=True, eq=False)
class Regression(Columnwise):
    """A value is a number. A prediction is a mean and a deviation, both on `scale`."""

    name = "regression"
    measure = "r2"
    lowest = -1
    UNLABELLED = np.nan
    trusts_models = True

    scale: PowerScale
    edges: np.ndarray  # between the groups, which are ranges of value
    tolerance: float  # within which a value counts as right
    reach: float = _NORMAL_REACH  # of the interval, in deviations
    stretch: float = 1.0  # of the deviations, for the confidence

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        given = values[~np.isnan(values)]
        tolerance = _TOLERANCE * _spread(given) if len(given) else 0.0
        crowded = np.array([len(values) - len(given) < FEWEST_OPEN])
        return cls(values, crowded, PowerScale.fit(given), _edges(given), tolerance)

    @property
    def width(self) -> int:
        return 2

    @property
    def score_width(self) -> int:
        return 1

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)[:, None]

    @property
    def stage_key(self) -> object:
        return self.name, self.values, self.scale, self.edges, self.nearly_all_known

    def groups_of(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, values)

    @property
    def group_names(self) -> list[str]:
        ends = [f"{edge:.5g}" for edge in self.edges]
        middle = [f"{low} to {high}" for low, high in pairwise(ends)]
        return [f"up to {ends[0]}", *middle, f"over {ends[-1]}"] if ends else ["any value"]

    @property
    def gaps(self) -> Gaps:
        def between(rows: np.ndarray) -> np.ndarray:
            scaled = self.scale.forward(self.values[rows]).astype(np.float32)
            return np.abs(scaled[..., :, None] - scaled[..., None, :])

        return between

    def right_hand_side(self, columns: range | None = None) -> np.ndarray:
        return self.scale.forward(self.values[self.labelled])[:, None]

    def with_given(self, predictions: np.ndarray) -> np.ndarray:
        return np.pad(self.right_hand_side(), ((0, 0), (0, 1))).astype(np.float32)

    @staticmethod
    def for_blend(scaled: Array) -> Array:
        scaled = scaled.clip(-1e3, 1e3)  # a linear model of a wild row
        return namespace(scaled).hstack([scaled, scaled * scaled])

    def fit_blend(self, scores: np.ndarray, prior_weights: np.ndarray, biased: bool) -> LinearBlend:
        return fit_blend(scores, self.scale.forward(self.values), prior_weights)

    def load_blend(self, state: Bundle) -> LinearBlend:
        return LinearBlend(**state["blend"])

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        return np.square(self.scale.forward(self.values) - predictions[:, 0])

    def log_loss(self, losses: np.ndarray) -> float:
        return len(losses) / 2 * math.log(losses.sum() + 1e-12)

    def deciding(
        self,
        objective: str | None,
        costs: Mapping[str, float] | None,
        mean_prediction: np.ndarray | None = None,
    ) -> Self:
        if costs or objective == "balanced":
            raise InputError(
                "`objective` and `costs` weigh classes, and a regression has none. Leave them out."
            )
        return self

    def calibrated(self, held_out: HeldOut, accept: AcceptSettings) -> Self:
        """An audit has no say in the confidence, or it could not judge that."""
        stretch, reach = self._reach(held_out) / _NORMAL_REACH, self._reach(held_out.best_judges())
        tolerance = accept.tolerance or self.tolerance
        return replace(self, reach=reach, stretch=stretch, tolerance=tolerance)

    def humbled(self, audit: HeldOut) -> Self:
        return replace(self, stretch=max(self.stretch, self._reach(audit) / _NORMAL_REACH))

    def decide(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """The expected value, and the chance that the true one is within `tolerance` of it."""
        mean, deviation = predictions.values.T
        # With no power the mean is that already, and points raised to the floor would lift it.
        spread = deviation.clip(0, int(self.scale.power != 1))
        values = sum(
            mass * self.scale.inverse(mean + point * spread)
            for point, mass in zip(_POINTS, _MASSES, strict=True)
        )
        return np.asarray(values), self._chance_near(np.asarray(values), predictions.values)

    def chance(self, predictions: np.ndarray) -> np.ndarray:
        return self._chance_near(self.values, predictions)

    def outcome(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        values, confidence = self.decide(predictions)
        given = self.labelled
        return np.where(given, self.values, values), np.where(given, np.float32(1), confidence)

    def bounds(self, predictions: Scores, values: np.ndarray) -> dict[str, np.ndarray]:
        mean, deviation = predictions.values.T
        low, high = (self.scale.inverse(mean + side * self.reach * deviation) for side in (-1, 1))
        low, high = np.minimum(low, values), np.maximum(high, values)
        return {"low": np.where(deviation, low, values), "high": np.where(deviation, high, values)}

    def right(self, values: np.ndarray) -> np.ndarray:
        return np.abs(values - self.values) <= self.tolerance

    def unsure(self, predictions: Array) -> Array:
        """No surer than of a row with no features."""
        mean, deviation = predictions.T
        return namespace(predictions).column_stack([mean, deviation.clip(1, None)])

    def extrapolated(self, predictions: Array) -> Array:
        """The labels' own spread understates that of rows beyond them, so it is only the least."""
        mean, deviation = predictions.T
        return namespace(predictions).column_stack([mean, (_BEYOND * deviation).clip(1, None)])

    def distance(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.abs(one - other)[:, 0]

    def vote(self, neighbours: np.ndarray) -> np.ndarray:
        near = self.scale.forward(self.values[neighbours])
        spreads = near.std(axis=1)
        deviations = np.maximum(spreads, spreads.mean() + 1e-3)  # ten rows may agree by chance
        return np.column_stack([near.mean(axis=1), deviations]).astype(np.float32)

    def suspicion(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        strays = self._strays(predictions)
        return strays / (strays + 1), strays >= _SUSPECT

    def headline(self, predictions: np.ndarray) -> float:
        return self._r2(self.decide(Scores(predictions, self.width))[0])

    def measures(self, predictions: np.ndarray) -> Bundle:
        values = self.decide(scores := Scores(predictions, self.width))[0]
        errors, (low, high) = values - self.values, self.bounds(scores, values).values()
        return {
            "r2": self._r2(values),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "mae": float(np.abs(errors).mean()),
            "interval_coverage": float(np.mean((low <= self.values) & (self.values <= high))),
            "interval_width": float(np.median(high - low)),
        }

    def details(self, predictions: Scores, labels: Self, judged: HeldOut, job: Job) -> Bundle:
        if LEVEL * (len(judged.rows) + 1) > len(judged.rows):
            job.warn(
                f"With {len(judged.rows)} held-out labels, `low` and `high` are a rough guide, "
                f"and no {LEVEL:.0%} interval.",
                "Label at least 20 rows, drawn at random.",
            )
        scores = Scores(judged.predictions, self.width)
        values = self.decide(scores)[0]
        low, high = self.bounds(scores, values).values()
        errors = np.abs(values - labels.values)
        inside = (low <= labels.values) & (labels.values <= high)
        own, width = self.groups_of(values), len(self.group_names)
        predicted = job.ranks.sum(
            np.bincount(self.groups_of(self.decide(predictions)[0]), minlength=width)
        )
        per_range = [
            {
                "range": name,
                "rows": int(predicted[group]),
                "held_out": int((rows := own == group).sum()),
                "mae": float(errors[rows].mean()) if rows.any() else None,
                "interval_coverage": float(inside[rows].mean()) if rows.any() else None,
            }
            for group, name in enumerate(self.group_names)
        ]
        facts = {"tolerance": self.tolerance, "power": self.scale.power, "per_range": per_range}
        return {"baselines": {"constant": 0.0}, **facts}

    def as_given(self, values: np.ndarray) -> pa.Array:
        return pa.array(values, pa.float64())

    def for_review(self, values: np.ndarray) -> list[str]:
        """With digits enough for a thousandth of the tolerance."""
        digits = 3 - math.floor(math.log10(self.tolerance or 1))
        return [repr(round(value, digits)).removesuffix(".0") for value in values.tolist()]

    def likeliest(self, predictions: Scores, count: int) -> list[list[tuple[int, float]]]:
        return [[] for _ in range(len(predictions))]

    def score_columns(self, predictions: Scores) -> dict[str, pa.Array]:
        values = self.decide(predictions)[0]
        columns = {
            "median": self.scale.inverse(predictions.values[:, 0]),
            **self.bounds(predictions, values),
        }
        return {name: pa.array(cells) for name, cells in columns.items()}

    def state(self) -> Bundle:
        fields = "values", "nearly_all_known", "edges", "tolerance", "reach", "stretch"
        return {
            "name": self.name,
            "scale": dict(vars(self.scale)),
            **{name: getattr(self, name) for name in fields},
        }

    @classmethod
    def from_state(cls, state: Bundle) -> Self:
        fields = {name: value for name, value in state.items() if name != "name"}
        return cls(scale=PowerScale(**fields.pop("scale")), **fields)

    def _reach(self, judged: HeldOut) -> float:
        """Conformal: of n held-out rows and a new one, each is as likely to stray the furthest."""
        strays = np.sort(self.take(judged.rows)._strays(judged.predictions))
        place = math.ceil(LEVEL * (len(strays) + 1))
        if place <= len(strays):
            return float(strays[place - 1])
        # Too few for that, so the errors are taken to be normal.
        spread = np.sqrt(np.square(strays).sum() / max(len(strays), 1))
        usual = stdtrit(max(len(strays) - 1, 1), (1 + LEVEL) / 2) * spread
        return float(max(usual, strays.max(initial=_NORMAL_REACH)))

    def _chance_near(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        mean, deviation = predictions[:, 0], predictions[:, 1] * self.stretch
        low, high = (
            ndtr((self.scale.forward(values + side * self.tolerance) - mean) / (deviation + 1e-6))
            for side in (-1, 1)
        )
        if self.scale.floor is not None:  # all that lies below it is on it
            low = np.where(values - self.tolerance <= self.scale.floor, 0, low)
        return (high - low).astype(np.float32)

    def _strays(self, predictions: np.ndarray) -> np.ndarray:
        """How many deviations each label is from its prediction."""
        return np.sqrt(self.losses(predictions)) / predictions[:, 1]

    def _r2(self, values: np.ndarray) -> float:
        variance = self.values.var()
        return float(1 - np.mean((values - self.values) ** 2) / variance) if variance else 0.0


def _spread(given: np.ndarray) -> float:
    """The standard deviation, or what the quartiles make it if a long tail swells it."""
    by_quartiles = np.ptp(np.quantile(given, [0.25, 0.75])) / _NORMAL_QUARTILES
    return float(min(given.std(), by_quartiles or np.inf))


def _edges(given: np.ndarray) -> np.ndarray:
    """Of ranges with about as many labels each. Where most labels are equal, still of two."""
    if not len(given):
        return given
    bins = np.clip(len(given) // _ROWS_A_BIN, 2, _MOST_BINS)
    edges = np.unique(np.quantile(given, np.arange(1, bins) / bins, method="lower"))
    edges = edges if edges[0] < given.max() else given.min(keepdims=True)
    return edges[edges < given.max()]
