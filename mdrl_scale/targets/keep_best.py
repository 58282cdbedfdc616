"""Keep each row's best scores as blocks of columns pass."""

import numpy as np

from mdrl_scale.backend.jit import kernel


@kernel(_nrt=False, fastmath={"reassoc"})
def keep_best(
    piece: np.ndarray, first: int, values: np.ndarray, codes: np.ndarray, total: np.ndarray
) -> None:
    """Merge the columns from class `first` on into each row's best, which descend."""
    last = values.shape[1] - 1
    for row in range(len(piece)):
        added = 0.0
        for column in range(piece.shape[1]):
            added += piece[row, column]
        total[row] += added
        least = values[row, last]
        for column in range(piece.shape[1]):
            value = piece[row, column]
            if value > least:
                place = last
                while place > 0 and values[row, place - 1] < value:
                    values[row, place] = values[row, place - 1]
                    codes[row, place] = codes[row, place - 1]
                    place -= 1
                values[row, place], codes[row, place] = value, first + column
                least = values[row, last]
