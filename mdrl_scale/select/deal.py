"""Share the work of cross-validation among the ranks."""

from itertools import groupby

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config.candidate import Candidate

Task = tuple[int, list[Candidate]]  # a fold, and candidates that share a space and a graph

_GRAPH_COST = 3  # of building one, in candidates


def deal(candidates: list[Candidate], folds: range, ranks: Ranks) -> list[Task]:
    """Return this rank's tasks. Every rank works out the same deal, without a collective.

    A task in a learned space goes to the owner of its fold, which has the network. The others
    level the ranks' loads. They go in runs, so that few ranks build the same graph.
    """
    groups = [list(group) for _, group in groupby(candidates, lambda one: (one.space, one.graph))]
    tasks = [(fold, group) for group in groups for fold in folds]
    dealt: list[list[Task]] = [[] for _ in range(ranks.size)]
    loads, free = [0] * ranks.size, []
    for fold, group in tasks:
        if group[0].space.round:
            dealt[fold % ranks.size].append((fold, group))
            loads[fold % ranks.size] += len(group) + _GRAPH_COST * (group[0].graph is not None)
        else:
            free.append((fold, group))
    shares = [0] * ranks.size
    for _, group in free:
        lightest = loads.index(min(loads))
        loads[lightest] += len(group)
        shares[lightest] += len(group)
    first, done, own = sum(shares[: ranks.rank]), 0, dealt[ranks.rank]
    for task in free:
        if first <= done < first + shares[ranks.rank]:
            own.append(task)
        done += len(task[1])
    return own
