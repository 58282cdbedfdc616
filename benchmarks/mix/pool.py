"""The candidates that a derived mix is chosen from."""

import json
from dataclasses import dataclass
from typing import Any

from mdrl_scale.select.default_blend import Entry


@dataclass(frozen=True)
class Member:
    """An entry without its level and weight. Its name is `role method [setting=value ...]`."""

    name: str

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Member":
        """Return the member that an entry of the data file stands for."""
        settings = fields.get("settings", {}) | ({"k": fields["k"]} if "k" in fields else {})
        pairs = (f"{key}={json.dumps(value)}" for key, value in settings.items())
        return cls(" ".join([fields["role"], fields["method"], *pairs]))

    def fields(self) -> dict[str, Any]:
        """Return it as the data file holds it."""
        role, method, *pairs = self.name.split()
        settings = {key: json.loads(value) for key, value in (one.split("=") for one in pairs)}
        graph = {"k": settings.pop("k")} if "k" in settings else {}
        return (
            {"role": role, "method": method} | ({"settings": settings} if settings else {}) | graph
        )

    def entry(self) -> Entry:
        return Entry(level=0, table_weight=1, signal_weight=1, **self.fields())


# No classifier reads a learned space. On small tasks it would take the weight of that space's
# solvers, which gain from more rows and rounds where it does not.
_CLASSES = """
raw centred, raw spreading alpha=0.9, raw harmonic clamp=0.8, raw poisson,
raw spreading alpha=0.99 k=5, other centred, other poisson,
learned harmonic, learned poisson, joined spreading alpha=0.99,
raw svm strength=10.0, raw logistic strength=10.0, raw logistic strength=0.1,
raw discriminant strength=0.01, raw discriminant strength=1.0, raw density,
raw kernel_ridge strength=0.02,
columns extra_trees, ranked mixture, smoothed logistic strength=0.25
"""
_CLASSES_OF_TABLES = """
whitened spreading alpha=0.9, whitened svm strength=5.0, whitened kernel_ridge strength=0.1,
whitened extra_trees, columns subspace_trees, ranked extra_trees strength=10,
columns oblivious_trees strength=1, columns oblivious_trees strength=3,
columns oblivious_trees strength=6, ranked kernel_ridge strength=0.3, ranked logistic strength=0.03,
ranked soft_mixture, ranked spreading alpha=0.9, selected kernel_ridge strength=0.1,
selected spreading alpha=0.9, selected logistic strength=0.3, selected discriminant strength=1.0
"""
_CLASSES_OF_SIGNALS = """
other svm strength=5.0, other kernel_ridge strength=0.1, columns kernel_ridge strength=0.02,
columns kernel_ridge strength=0.3, weighted mixture strength=0.3, raw soft_mixture,
denoised soft_mixture, denoised kernel_ridge strength=0.1, smoothed soft_mixture,
smoothed kernel_ridge strength=0.1, columns oblivious_trees strength=3
"""
_COLUMNS = """
raw spreading alpha=0.5, raw centred, raw harmonic, learned spreading alpha=0.5, learned ridge,
raw ridge, raw gaussian_process, raw kernel_ridge strength=0.02,
raw kernel_ridge strength=0.3, columns extra_trees
"""
_COLUMNS_OF_TABLES = """
weighted harmonic, weighted kernel_ridge strength=0.1, whitened kernel_ridge strength=0.1,
ranked gaussian_process, ranked ridge, ranked extra_trees, columns gradient_boosting
"""
_COLUMNS_OF_SIGNALS = """
columns ridge, columns gaussian_process, columns kernel_ridge strength=0.3, smoothed ridge,
raw logistic strength=0.1
"""
# These are never dropped, since small tasks cannot show their worth. Solvers in the scaled features
# serve a given graph and follow thin shapes, and those in a learned space gain from rounds.
# Only a linear model is exact on a line, and follows it beyond the labels.
NEEDED = (
    "raw ridge",
    "raw centred",
    "raw spreading alpha=0.9",
    "raw spreading alpha=0.5",
    "learned poisson",
    "learned spreading alpha=0.5",
    "joined spreading alpha=0.99",
)
_POOLS = {
    (True, "table"): (_CLASSES, _CLASSES_OF_TABLES),
    (True, "signal"): (_CLASSES, _CLASSES_OF_SIGNALS),
    (False, "table"): (_COLUMNS, _COLUMNS_OF_TABLES),
    (False, "signal"): (_COLUMNS, _COLUMNS_OF_SIGNALS),
}


def sizes(target: str, kind: str) -> tuple[int, ...]:
    """Return the most members of a mix at each level of effort."""
    if target != "multiclass":
        return 7, 14, 17
    return (10, 22, 30) if kind == "table" else (10, 19, 26)


def pool(target: str, kind: str) -> list[Member]:
    names = ",".join(_POOLS[target == "multiclass", kind]).split(",")
    return [Member(name.strip()) for name in names]
