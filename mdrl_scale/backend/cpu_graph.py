"""The CPU's passes over a graph's structure: grouping, contracting and reordering its rows."""

from typing import Any

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.backend.lanes import LANES, prefetch

Array = Any
_ROWS_AHEAD = 16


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
    """Sum each group's edges by the group at their far end, and return the number of entries."""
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
def order_by_most_edges(matrix: Any, counts: Array, stacks: Array, order: Array) -> None:
    """Order by maximum cardinality search: take next the row with most edges to those taken.

    `counts` starts at 0. stacks[c] lists the rows that have reached c + 1 edges. The last to arrive
    is taken first, so that rows which follow each other share their neighbours.
    """
    starts, columns, _ = matrix
    column_table = columns.reshape((-1, 1))
    most, heights = len(stacks), np.zeros(len(stacks), np.int64)
    taken, placed = most + 1, 0
    for seed in range(len(order)):
        stacks[0, 0], heights[0], level = seed, 1, 0
        while level >= 0:
            if heights[level] == 0:
                level -= 1
                continue
            heights[level] -= 1
            i = np.uint32(stacks[level, heights[level]])
            if counts[i] == taken:
                continue
            counts[i], order[placed] = taken, i
            placed += 1
            for edge in range(starts[i], starts[i + 1]):
                other = columns[edge]
                count = counts[other]
                if count < most:
                    counts[other], stacks[count, heights[count]] = count + 1, other
                    heights[count] += 1
                    level = max(level, count)
                    prefetch(column_table, starts[other], 0)


@kernel
def permute(
    start: int, stop: int, sums: Array, matrix: Any, order: Array, places: Array, out: Any
) -> None:
    """Copy row order[i] to row i of `out`, whose starts are given, and renumber its columns."""
    starts, columns, weights = matrix
    column_table, weight_table = columns.reshape((-1, 1)), weights.reshape((-1, 1))
    out_starts, out_columns, out_weights = out
    for i in range(start, stop):
        upcoming = starts[order[min(i + _ROWS_AHEAD, stop - 1)]]
        for line in (upcoming, upcoming + np.uint64(LANES)):
            prefetch(column_table, line, 0)
            prefetch(weight_table, line, 0)
        entry = np.uint64(out_starts[i])
        for edge in range(starts[order[i]], starts[order[i] + 1]):
            out_columns[entry], out_weights[entry] = places[columns[edge]], weights[edge]
            entry += np.uint64(1)


@kernel
def flood(matrix: Any, reached: Array, queue: Array, filled: int) -> None:
    """Mark every row that a path joins to the seeds, the first `filled` rows of the queue."""
    starts, columns, _ = matrix
    head = 0
    while head < filled < len(reached):
        i = queue[head]
        head += 1
        for edge in range(starts[i], starts[i + 1]):
            queue[filled] = columns[edge]  # kept only if new; the queue has one place to spare
            filled += not reached[columns[edge]]
            reached[columns[edge]] = True
