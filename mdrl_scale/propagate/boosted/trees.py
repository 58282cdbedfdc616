"""XGBoost trees grown on all rows under a graph penalty (Albanese, Feuerstein and Lombardi, 2019).

    loss = ½ Σ_L (f_i − y_i)² + ½ α Σ_edges w_ij (f_i − f_j)²
    gradient = mask (f − y) + α (D − W) f

The Hessian is `mask + 2αD`, which bounds the true one. Its own diagonal, `mask + αD`, does not,
and makes steps overshoot on bipartite parts. Nothing is divided by n: XGBoost does not split where
the Hessians are small.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config import PropagateSettings
from mdrl_scale.data.rows import Rows, blocks, stored_width
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key, load_if_whole, save_bundle

Features: TypeAlias = Rows | sp.csr_matrix | sp.csr_array


@dataclass(frozen=True)
class BoostedModel:
    """Fitted trees, which predict from features alone, with no graph."""

    trees: np.ndarray  # the bytes of XGBoost's UBJSON model
    offset: np.ndarray  # a score is offset + scale × the sum of the trees
    scale: np.ndarray
    alpha: float
    zeros_are_missing: bool  # XGBoost reads a cell that a sparse matrix omits as missing
    two_classes: bool = False  # one output stands for both

    def scores(self, block: Any) -> np.ndarray:
        """Return a score for each row and class or target, alike for dense and sparse rows."""
        block = checked_features(block)
        rows, width = block.shape
        if width != self._booster.num_features():
            raise InputError(
                f"The model takes {self._booster.num_features()} features, not {width}."
            )
        sums = np.empty((rows, len(self.offset)))
        held = stored_width(block) if self.zeros_are_missing else width
        for span in blocks(slice(0, rows), held):
            part = block[span]
            sums[span] = self._booster.inplace_predict(
                part.toarray() if sp.issparse(part) and not self.zeros_are_missing else part,
                predict_type="margin",
                missing=0.0 if self.zeros_are_missing else np.nan,
            ).reshape(-1, len(self.offset))
        scores = self.offset + self.scale * sums
        return np.hstack([1 - scores, scores]) if self.two_classes else scores

    def state(self) -> Bundle:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_state(cls, bundle: Bundle) -> "BoostedModel":
        return cls(**{name: bundle[name] for name in cls.__dataclass_fields__})

    @cached_property
    def _booster(self) -> Any:
        import xgboost

        return xgboost.Booster({"device": "cpu"}, model_file=bytearray(self.trees.tobytes()))


class Grower:
    """Bins the features once, then grows trees for any labels and α."""

    def __init__(
        self,
        features: Features,
        multiply: Callable[[np.ndarray], np.ndarray],
        degrees: np.ndarray,
        job: Job,
    ) -> None:
        self.degrees, self.job = degrees, job
        self.total_degree = float(degrees.sum(dtype=np.float64))
        self._multiply = multiply
        self._device = _device(job)
        self._matrix, self.key = _binned(features)

    def neighbour_means(self, values: np.ndarray) -> np.ndarray:
        """Return each row's weighted mean of its neighbours' values, or its own if it has none."""
        degrees = self.degrees[:, None]
        return np.divide(
            self._multiply(values), degrees, out=values.astype(float), where=degrees > 0
        )

    def grow(
        self,
        targets: np.ndarray,
        labelled: np.ndarray,
        settings: PropagateSettings,
        advance: Callable[[int], None],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's bytes, and the sum of its trees for each row.

        `targets` are centred, and 0 in the rows that are not `labelled`.
        """
        import xgboost

        alpha = settings.alpha or 0.0
        mask = labelled.astype(np.float32)[:, None]
        degrees = self.degrees.astype(np.float32)[:, None]
        targets = targets.astype(np.float32)
        hessian = np.repeat(mask + 2 * alpha * degrees, targets.shape[1], axis=1)

        def objective(sums: np.ndarray, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
            f = sums.reshape(targets.shape)
            gradient = mask * (f - targets)
            if alpha:
                gradient += alpha * (degrees * f - self._multiply(f))
            if not np.isfinite(gradient).all():  # XGBoost would go on in silence
                raise MDRLError("Boosting overflowed. Lower propagate.alpha or the edge weights.")
            return gradient, hessian

        parameters = {
            "device": self._device,
            "tree_method": "hist",
            "max_depth": settings.depth,
            "eta": settings.learning_rate,
            "base_score": 0.0,
            "num_class": targets.shape[1] if targets.shape[1] > 1 else 0,
            "seed": self.job.seed,
        }
        folder, trees = None, None
        if self.job.scratch is not None:
            key = content_key(self.key, self.degrees, targets, labelled, settings)
            folder = self.job.scratch / f"trees-{key}"
            if saved := load_if_whole(folder):
                trees = bytearray(saved["trees"])
            elif folder.with_suffix(".ubj").exists():  # a checkpoint of format 1
                trees = bytearray(folder.with_suffix(".ubj").read_bytes())
        booster = xgboost.Booster(parameters, [self._matrix], model_file=trees)

        def save() -> None:
            if folder is not None:
                save_bundle(folder, {"trees": _as_bytes(booster)})

        done = booster.num_boosted_rounds()
        advance(done)
        for step in range(done, settings.trees):
            booster.update(self._matrix, step, objective)
            advance(1)
            self.job.stop_if_asked(save)
        save()
        sums = booster.predict(self._matrix, output_margin=True).reshape(targets.shape)
        return _as_bytes(booster), sums


def checked_features(features: Any) -> Features:
    """Return float32 features. Sparse ones become CSR with no stored zero."""
    if sp.issparse(features):
        features = sp.csr_matrix(features, dtype=np.float32, copy=True)
        features.sum_duplicates()
        features.eliminate_zeros()
    elif hasattr(features, "__array__") or not hasattr(features, "shape"):
        try:
            features = np.asarray(features, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(f"The features must be numbers ({error}).") from None
    if len(features.shape) != 2 or not features.shape[1]:
        raise InputError(f"The features must be rows × columns, not of shape {features.shape}.")
    return features


def _binned(features: Features) -> tuple[Any, str]:
    """Read the features in blocks. Return XGBoost's binned matrix, and a hash of them."""
    import xgboost

    rows, width = features.shape
    sparse, key = sp.issparse(features), ""
    spans = [slice(0, rows)] if sparse else list(blocks(slice(0, rows), width))
    for span in spans:
        block: Any = features[span]
        values = block.data if sparse else block
        if np.isinf(values).any():
            raise InputError("The features hold an infinite value. Replace or remove it.")
        key = content_key(key, values, (block.indices, block.indptr) if sparse else None)

    class Blocks(xgboost.DataIter):
        left: Iterator[slice] = iter(spans)

        def next(self, input_data: Callable[..., None]) -> bool:
            span = next(self.left, None)
            if span is not None:
                input_data(data=features[span])
            return span is not None

        def reset(self) -> None:
            self.left = iter(spans)

    return xgboost.QuantileDMatrix(Blocks()), key


def _device(job: Job) -> str:
    import xgboost

    if job.device == "cpu" or xgboost.build_info().get("USE_CUDA"):
        return job.device
    job.warn(
        "This XGBoost was built without CUDA, so boosting ran on the CPU.",
        "Install xgboost in place of xgboost-cpu.",
    )
    return "cpu"


def _as_bytes(booster: Any) -> np.ndarray:
    return np.frombuffer(booster.save_raw("ubj"), np.uint8)
