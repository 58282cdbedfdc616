"""The CPU's passes over a graph's structure: grouping, contracting and reordering its rows."""

from typing import Any

import numpy as np

from mdrl_scale.backend.jit import kernel

Array = Any


@kernel
def adopt(
    start: int, stop: int, sums: Array, matrix: Any, groups: Array, share: float, out: Array
) -> None:
    starts, columns, weights = matrix
    for i in range(start, stop):
        choice = groups[i]
        if choice < 0:
            largest = best = np.float32(0)
            for edge in range(starts[i], starts[i + 1]):
                group = groups[columns[edge]]
                weight = weights[edge] if columns[edge] != i else np.float32(0)
                largest = max(largest, weight)
                better = (group >= 0) & (weight > best)
                choice = group if better else choice
                best = weight if better else best
            if best < share * largest:
                choice = -1
        out[i] = choice


@kernel
def contract(matrix: Any, groups: Array, members: Any, work: Any, out: Any) -> int:
    """Sum the edges of each group's members by the group at their far end. Returns the entries."""
    starts, columns, weights = matrix
    member_starts, member_rows = members
    totals, seen_by = work
    out_starts, out_columns, out_weights = out
    filled = 0
    for group in range(len(member_starts) - 1):
        seen_by[group] = group
        for member in range(member_starts[group], member_starts[group + 1]):
            i = member_rows[member]
            for edge in range(starts[i], starts[i + 1]):
                far = groups[columns[edge]]
                other = np.uint32(far if far >= 0 else group)
                totals[other] += weights[edge]
                out_columns[filled] = other  # kept only if new: a branch here would mispredict
                filled += seen_by[other] != group
                seen_by[other] = group
        totals[group] = 0
        for entry in range(out_starts[group], filled):
            out_weights[entry] = totals[out_columns[entry]]
            totals[out_columns[entry]] = 0
        out_starts[group + 1] = filled
    return filled


@kernel
def grow_balls(matrix: Any, ball: int, places: Array, order: Array) -> None:
    """Order the rows by breadth-first balls of up to `ball` rows. `places` starts at −1."""
    starts, columns, _ = matrix
    placed = 0
    for seed in range(len(order)):
        if places[seed] < 0:
            head, limit = placed, placed + ball
            places[seed], order[placed] = placed, seed
            placed += 1
            while head < placed < limit:
                i = order[head]
                head += 1
                for edge in range(starts[i], starts[i + 1]):
                    if places[columns[edge]] < 0:
                        places[columns[edge]], order[placed] = placed, columns[edge]
                        placed += 1


@kernel
def flood(matrix: Any, reached: Array, queue: Array, filled: int) -> None:
    """Mark all that a path joins to the `filled` rows that start the queue, which are marked."""
    starts, columns, _ = matrix
    head = 0
    while head < filled < len(reached):
        i = queue[head]
        head += 1
        for edge in range(starts[i], starts[i + 1]):
            queue[filled] = columns[edge]  # kept only if new; the queue has one place to spare
            filled += not reached[columns[edge]]
            reached[columns[edge]] = True
