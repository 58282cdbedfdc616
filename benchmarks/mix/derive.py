"""Find the prior weights under which the blend does best on the tasks' unlabelled rows.

A pass fits each task's blend to its held-out labels as a job would, and moves the prior along the
slope of the unlabelled rows' loss in the fitted weights. Between passes, the members that bring
least for their time are dropped.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.mix.pool import NEEDED, Member
from benchmarks.mix.scores import Scored
from mdrl_scale.methods import get_method
from mdrl_scale.select.selector import LEAST_SHARE
from mdrl_scale.targets import Blend

Mix = dict[Member, float]

TOTAL = 15  # of the weights at the standard effort, where a registered classifier has 1
_TRUST = 1.5  # in the tasks, against the weights that it starts from
_NEWCOMER = 0.3  # of the mean weight, that every member of the pool starts with at least
_STEP, _NUDGE = 0.4, 1e-2
_KEPT = 0.87  # of the members, after a pass
_PASSES = 2  # at each level
_PRICE = 1e-3  # of a CPU second, in loss


@dataclass(frozen=True)
class Derived:
    weights: Mix
    levels: dict[Member, int]

    def at(self, level: int) -> Mix:
        return {one: weight for one, weight in self.weights.items() if self.levels[one] <= level}


def derive(tasks: Sequence[Scored], sizes: Sequence[int], start: Mix | None = None) -> Derived:
    """Return a mix with so many members at each level of effort, from the lowest.

    It leaves the weights of `start`, or else equal ones, only as far as the tasks call for.
    """
    start = start or {}
    least = _NEWCOMER * np.mean([*start.values()] or [1])
    mix = prior = {one: max(start.get(one, 0), least) for task in tasks for one in task.members}
    weights, levels = {}, {}
    for level in reversed(range(len(sizes))):
        while len(mix) > sizes[level]:
            mix = _thinned(mix, prior, tasks, max(int(_KEPT * len(mix)), sizes[level]))
        levels |= dict.fromkeys(mix, level)
        if level:  # the lowest level keeps the standard one's weights
            for _ in range(_PASSES):
                mix = _pass(mix, prior, tasks)[0]
            weights |= {one: TOTAL * share for one, share in mix.items()}
    return Derived(weights, levels)


def judged(task: Scored, mix: Mix) -> tuple[float, float]:
    """Return the main measure in %, and the mean loss, of a mix on a task's unlabelled rows."""
    places = _places(task, mix)
    while True:
        blend = _fitted(task, mix, places)
        strong = blend.weights >= LEAST_SHARE * blend.weights.sum()
        if strong.all():
            break
        places = places[strong]
    held_out, by_folds = (
        blend.predict(one[places]) for one in (task.of_held_out, task.of_judges_by_folds)
    )
    shift = task.labels.target.shares.shift(task.labels, task.held_out, held_out, lambda: by_folds)
    predictions = blend.shifted(shift).predict(task.of_judges[places])
    return 100 * task.judges.score(predictions), float(task.judges.losses(predictions).mean())


def seconds(task: Scored, mix: Mix) -> float:
    """Return the CPU seconds that a mix's members took on a task, with shared work counted once."""
    costs = {}
    for place in _places(task, mix):
        costs |= dict(zip(_work(task.members[place]), task.seconds[place], strict=True))
    return float(sum(costs.values()))


def _pass(mix: Mix, prior: Mix, tasks: Sequence[Scored]) -> tuple[Mix, Mix]:
    """Return better weights, and how far the mean loss rises without each member.

    The step leads towards the likeliest weights under a normal prior on their logarithms, without
    which the mix did worse on sets left out. Each family of sets has the same say.
    """
    families = Counter(task.family for task in tasks)
    slopes, rises = dict.fromkeys(mix, 0.0), dict.fromkeys(mix, 0.0)
    for task in tasks:
        places = _places(task, mix)
        for place, (slope, rise) in zip(places, _effects(task, mix, places), strict=True):
            slopes[task.members[place]] += slope / families[task.family]
            rises[task.members[place]] += rise / families[task.family] / len(families)
    aims = {one: prior[one] * np.exp(-_TRUST * slopes[one]) for one in mix}
    weights = {one: mix[one] ** (1 - _STEP) * aims[one] ** _STEP for one in mix}
    return {one: weights[one] / sum(weights.values()) for one in mix}, rises


def _effects(task: Scored, mix: Mix, places: np.ndarray) -> Iterator[tuple[float, float]]:
    """Yield the slope of the loss as weight moves to each member, and its rise as all leaves."""
    blend, scores = _fitted(task, mix, places), task.of_judges[places]
    weights = blend.weights.astype(np.float32)
    total, counts = np.tensordot(weights, scores, 1), np.ones(len(task.judges))
    if task.way == "even":  # then a job estimates the classes' shares apart from the blend
        counts = task.judges.counts[task.judges.values]

    def loss(total: np.ndarray) -> float:
        """Take the root, so that hard tasks do not drown the easy ones."""
        return 2 * np.sqrt(np.average(task.judges.losses(blend.link(total)), weights=1 / counts))

    before = loss(total)
    for weight, one in zip(weights, scores, strict=True):
        towards, rest = weights.sum() * one - total, max(weights.sum() - weight, 1e-6)
        slope = (loss(total + _NUDGE * towards) - before) / _NUDGE
        yield slope, loss(total - weight / rest * towards) - before


def _fitted(task: Scored, mix: Mix, places: np.ndarray) -> Blend:
    prior = np.array([mix[task.members[place]] for place in places])
    link = task.labels.target.link
    return link.fit_blend(task.of_held_out[places], task.held_out.values, prior, True)


def _places(task: Scored, mix: Mix) -> np.ndarray:
    return np.flatnonzero([one in mix for one in task.members])


def _thinned(mix: Mix, prior: Mix, tasks: Sequence[Scored], size: int) -> Mix:
    """Make a pass, and keep the members that lower the loss most beyond the price of their time."""
    mix, worth = _pass(mix, prior, tasks)
    users = Counter(part for one in mix for part in _work(one))
    for task in tasks:
        for place in _places(task, mix):
            shares = task.seconds[place] / [users[part] for part in _work(task.members[place])]
            worth[task.members[place]] -= _PRICE * shares.sum() / len(tasks)
    kept = sorted(mix, key=lambda one: (one.name not in NEEDED, -worth[one]))[:size]
    return {one: mix[one] for one in mix if one in kept}


def _work(member: Member) -> tuple[object, object, object]:
    """Name a member's space, its graph and its own work, as `Scored.seconds` times them."""
    entry = member.entry()
    graph = (entry.role, entry.k) if get_method(entry.method).needs_graph else None
    return "learned" if entry.role == "joined" else entry.role, graph, member
