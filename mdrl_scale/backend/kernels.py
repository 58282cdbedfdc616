"""The interface through which the solvers compute on a device."""

from typing import Any, Protocol

import numpy as np

Array = Any  # on the device: numpy's or cupy's
Matrix = Any  # a sparse matrix in the device's own form
Csr = Any  # a scipy CSR matrix, on the host


class Kernels(Protocol):
    """Each method is one fused pass over the rows. Those that need no matrix are written here.

    Vectors (p, q, r, x) are C-ordered float32 (rows, columns) on the device. `scalars` is on the
    host, one line for each named scalar and one column for each column. Sums come back to the
    host in float64, and cover this rank's rows only.

    A row whose `inverse` is 0 is not an unknown, and its output is 0. `border` holds two
    vectors, u and v, as (rows, 2), or has no rows. A group below 0 stands for no group.
    """

    xp: Any  # numpy or cupy

    def upload(self, values: np.ndarray, dtype: Any = np.float32) -> Array:
        """Return `values` on the device, C-ordered. On the CPU that may be `values` itself."""

    def download(self, values: Array) -> np.ndarray: ...

    def zeros(self, rows: int, columns: int) -> Array: ...

    def matmul(self, left: Array, right: Array) -> Array:
        """Return the product of two dense arrays, in full precision."""
        return left @ right

    def matrix(self, weights: Csr) -> Matrix: ...

    def multiply(self, matrix: Matrix, x: Array, out: Array) -> None:
        """Set out = matrix x."""

    def add_rows(self, members: Matrix, x: Array, out: Array) -> None:
        """Multiply by a matrix of ones, with the same rounding on every run."""

    def apply(
        self,
        matrix: Matrix | None,
        diagonal: Array,
        inverse: Array,
        border: Array,
        p: Array,
        q: Array,
    ) -> np.ndarray:
        """Set q_i = diagonal_i p_i + Σ_j w_ij (p_i − p_j), and return p·q, u·p and v·p.

        Differences keep a weak link that D p − W p would lose to rounding.
        With no matrix, q holds W p already, and becomes diagonal p − q.
        """

    def descend(
        self, scalars: np.ndarray, inverse: Array, border: Array, q: Array, r: Array
    ) -> np.ndarray:
        """Set r −= step (q + a u + b v), for scalars step, a, b, and return Σ inverse r²."""
        arguments = self.upload(scalars), inverse, *self._border(border), q, r
        return self._launch("descend", r.shape, 1, *arguments)[0]

    def advance(
        self,
        scalars: np.ndarray,
        inverse: Array,
        groups: Array,
        coarse: Array,
        r: Array,
        p: Array,
        x: Array,
    ) -> np.ndarray:
        """Set x += step p, then p = z + keep p, for scalars step, keep. Return z·z and x·x.

        z = inverse r + coarse[groups] is the preconditioned residual.
        """
        arguments = self.upload(scalars), inverse, groups, coarse, r, p, x
        return self._launch("advance", x.shape, 2, *arguments)

    def lift(self, inverse: Array, groups: Array, coarse: Array, r: Array, out: Array) -> None:
        """Set out = inverse r + coarse[groups], on every row."""
        self._launch("lift", out.shape, 0, inverse, groups, coarse, r, out)

    def dots(self, left: Array, right: Array) -> np.ndarray:
        """Return the dot product of each column of `left` with the same column of `right`."""
        return self._launch("dots", left.shape, 1, left, right)[0]

    def recur(
        self, scalars: np.ndarray, inverse: Array, border: Array, q: Array, p: Array, x: Array
    ) -> np.ndarray:
        """Set x = c inverse (q + a u + b v) + d p + e x, for scalars a to e.

        Return Σ x² / inverse.
        """
        arguments = self.upload(scalars), inverse, *self._border(border), q, p, x
        return self._launch("recur", q.shape, 1, *arguments)[0]

    def adopt(self, matrix: Matrix, groups: np.ndarray, share: float) -> np.ndarray:
        """Return the rows' groups, where an ungrouped row takes its strongest neighbour's.

        `groups` is on the host, with an entry for each column. Ungrouped neighbours do not count,
        nor edges under `share` of the row's largest.
        """

    def contract(self, matrix: Matrix, groups: np.ndarray, shape: tuple[int, int]) -> Csr:
        """Return the graph of the groups: the summed weights between each pair that differ."""

    def _launch(self, name: str, shape: tuple[int, ...], lines: int, *arguments: Any) -> np.ndarray:
        """Run the device's pass of this name, and return its `lines` of sums."""

    def _border(self, border: Array) -> tuple[Any, ...]:
        """Return the arguments by which this device's passes take the border."""
        return (border,)
