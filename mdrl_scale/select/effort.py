"""How much work each value of `effort` allows."""

from dataclasses import dataclass, replace

from mdrl_scale.labels.labels import Labels
from mdrl_scale.targets.scores import DENSE_UP_TO

_MANY_CLASSES = 200  # every solve is that wide
_AMPLE_ROWS = 500_000  # so many are worth a more careful choice
_FEW_VALUES = 500  # with so few labels, those that a fold hides are missed


@dataclass(frozen=True)
class Effort:
    """The limits on selection and on the final run."""

    level: int  # candidates up to this level are tried
    folds: int
    sample: int  # unlabelled rows that the choice is made on
    rounds: int  # most rounds, when `rounds` is left to choose
    graphs: int  # most graphs, and then members, of a blend that runs on more than the sample
    members: int
    graph_rows: int = 50_000  # unlabelled rows in the graphs of such a blend, at least
    all_folds: bool = False  # judge every fold, even where fewer hold out enough labels


EFFORTS = {
    "fast": Effort(level=0, folds=3, sample=5_000, rounds=2, graphs=1, members=2),
    "standard": Effort(level=1, folds=5, sample=15_000, rounds=3, graphs=3, members=8),
    "thorough": Effort(
        level=2,
        folds=10,
        sample=40_000,
        rounds=6,
        graphs=4,
        members=16,
        graph_rows=400_000,
        all_folds=True,
    ),
}


def effort_for(name: str, labels: Labels) -> Effort:
    """Return the named effort, adapted to what the work will cost with these labels."""
    effort, width = EFFORTS[name], labels.target.width
    if name == "standard" and width > _MANY_CLASSES:
        return replace(EFFORTS["fast"], sample=effort.sample)
    if name == "standard" and len(labels) >= _AMPLE_ROWS and width <= DENSE_UP_TO:
        effort = replace(effort, rounds=effort.rounds + 1, all_folds=True)
    # Without a fifth of few labels, models err more than the final one, and intervals widen.
    if "more_folds" in labels.target.steps and effort.level and labels.counts.sum() <= _FEW_VALUES:
        effort = replace(effort, folds=EFFORTS["thorough"].folds)
    return effort
