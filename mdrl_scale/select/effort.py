"""What `effort` buys."""

from dataclasses import dataclass, replace

from mdrl_scale.labels.labels import Labels
from mdrl_scale.targets.scores import DENSE_UP_TO

_MANY_CLASSES = 200  # every solve is that wide
_AMPLE_ROWS = 500_000  # so many are worth a more careful choice
_FEW_VALUES = 500  # labels, of which a fold's share still lowers the error


@dataclass(frozen=True)
class Effort:
    level: int  # candidates up to this level are tried
    folds: int
    sample: int  # unlabelled rows that the choice is made on
    rounds: int  # most rounds, when `rounds` is left to choose
    graphs: int  # most graphs, and then members, of a blend that runs on more than the sample
    members: int
    graph_rows: int = 50_000  # unlabelled rows in the graphs of such a blend, at least
    all_folds: bool = False  # are judged on a sample too, however many labels fewer would hold out


EFFORTS = {
    "fast": Effort(level=0, folds=3, sample=5_000, rounds=2, graphs=1, members=2),
    "standard": Effort(level=1, folds=5, sample=15_000, rounds=3, graphs=2, members=5),
    "thorough": Effort(
        level=2,
        folds=10,
        sample=40_000,
        rounds=6,
        graphs=4,
        members=10,
        graph_rows=400_000,
        all_folds=True,
    ),
}


def effort_for(name: str, rows: int, classes: int) -> Effort:
    """`standard` adapts to what the work costs."""
    effort = EFFORTS[name]
    if name == "standard" and classes > _MANY_CLASSES:
        return replace(EFFORTS["fast"], sample=effort.sample)
    if name == "standard" and rows >= _AMPLE_ROWS and classes <= DENSE_UP_TO:
        return replace(effort, rounds=effort.rounds + 1, all_folds=True)
    return effort


def with_folds_for(effort: Effort, labels: Labels) -> Effort:
    """Without a fifth of few labels, models err more than the final one, and intervals widen."""
    if "more_folds" in labels.target.steps and effort.level and labels.counts.sum() <= _FEW_VALUES:
        return replace(effort, folds=EFFORTS["thorough"].folds)
    return effort
