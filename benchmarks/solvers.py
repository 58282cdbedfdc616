"""`W @ X`, the harmonic and Poisson solves, and the centred solve, each beside its peers.

    python -m benchmarks.solvers --rows 1000000 [--device cuda] [--steps product centred]

Everyone gets the same k-nn graph of the learned embedding. Our solves are timed from the bare
matrix: its checks, the reordering and the preconditioner's set-up are all included.
"""

import argparse
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from benchmarks.timing import learned_embedding, median_seconds, report, speed_parser
from mdrl_scale import propagate
from mdrl_scale.backend import make_operator
from mdrl_scale.backend.ordering import with_neighbours_together
from mdrl_scale.graph import knn_graph
from mdrl_scale.propagate.closed_forms import one_hot

STEPS = ("product", "harmonic", "poisson", "centred")
TIGHT = 1e-7


def main() -> None:
    parser = speed_parser(__doc__)
    parser.add_argument("--peer-repeats", type=int, help="for the slow solves; default --repeats")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    options = parser.parse_args()
    options.peer_repeats = options.peer_repeats or options.repeats
    points, y, _ = learned_embedding(options.rows)
    W = knn_graph(points, k=10)
    if "product" in options.steps:
        product(W, int(y.max()) + 1, options)
    for name in ("harmonic", "poisson"):
        if name in options.steps:
            laplacian_solve(name, W, y, options)
    if "centred" in options.steps:
        centred_solve(W, y, options)


def product(W: Any, classes: int, options: argparse.Namespace) -> None:
    """Time `W @ X` in float32, with neighbours together as the pipeline holds them, for all.

    Ours writes into an array that exists, as in a solve. Its time into a new one is given too.
    """

    def seconds(function: Any) -> float:
        def finished() -> None:
            function()
            if options.device == "cuda":
                torch.cuda.synchronize()

        return median_seconds(finished, options.repeats, warm=finished)[0]

    moved = with_neighbours_together(W)[0].astype(np.float32)
    moved.sort_indices()
    X = np.random.default_rng(0).random((W.shape[0], classes), np.float32)
    operator = make_operator(moved, device=options.device)
    difference = np.linalg.norm(operator.multiply(X) - moved @ X) / np.linalg.norm(moved @ X)
    on_device, xp = operator.vector(X), operator.kernels.xp
    out = xp.empty(X.shape, np.float32)
    ours = seconds(lambda: operator.product(on_device, out))
    allocating = seconds(lambda: operator.product(on_device, xp.empty(X.shape, np.float32)))
    parts = (torch.from_numpy(part) for part in (moved.indptr, moved.indices, moved.data))
    tensor = torch.sparse_csr_tensor(*parts, moved.shape, check_invariants=False).to(options.device)
    dense = torch.from_numpy(X).to(options.device)
    peers = {
        "scipy": seconds(lambda: moved @ X),
        "scipy on the input order": seconds(lambda: W @ X),
        "torch CSR": seconds(lambda: tensor @ dense),
    }
    report(
        "W @ X",
        ours,
        peers,
        **_facts(W, options),
        seconds_into_fresh_memory=round(allocating, 4),
        difference=float(difference),
    )


def laplacian_solve(name: str, W: Any, y: Any, options: argparse.Namespace) -> None:
    import graphlearning

    def ours(**settings: Any) -> Any:
        return getattr(propagate, name)(W, y, device=options.device, **settings)

    given = np.flatnonzero(y >= 0)
    theirs = graphlearning.ssl.laplace if name == "harmonic" else graphlearning.ssl.poisson
    peers = {"GraphLearning": lambda: theirs(sp.csr_matrix(W)).fit(given, y[given])}
    if options.device == "cuda":
        peers["cupyx cg"] = lambda: _cupyx_solve(name, W, y)
    tight = ours(tolerance=TIGHT, max_iterations=20_000)  # also compiles the kernels
    seconds, result = median_seconds(ours, options.repeats)
    timed = {peer: median_seconds(call, options.peer_repeats) for peer, call in peers.items()}
    report(
        f"{name} solve",
        seconds,
        {peer: time for peer, (time, _) in timed.items()},
        **_facts(W, options),
        iterations=result.iterations,
        converged=result.converged and tight.converged,
        agreement=float(np.mean(result.labels == tight.labels)),
        peer_agreement={
            peer: float(np.mean(scores.argmax(axis=1) == tight.labels))
            for peer, (_, scores) in timed.items()
        },
    )


def centred_solve(W: Any, y: Any, options: argparse.Namespace) -> None:
    """We search for the α that gives a norm e. The peer only solves at that α's ratio."""

    def by_ratio() -> Any:
        return propagate.centred(W, y, ratio=1.01, device=options.device)

    by_ratio_seconds, default = median_seconds(by_ratio, options.repeats, warm=by_ratio)
    e = float(np.sqrt(np.square(default.scores[y < 0], dtype=float).sum(axis=1).mean()))
    seconds, result = median_seconds(
        lambda: propagate.centred(W, y, e=e, device=options.device), options.repeats
    )
    timed = {
        f"{library} eigsh and cg": median_seconds(
            partial(_stock_centred, W, y, library), options.peer_repeats
        )
        for library in (["scipy", "cupyx"] if options.device == "cuda" else ["scipy"])
    }
    report(
        "centred solve with the search for alpha",
        seconds,
        {peer: time for peer, (time, _) in timed.items()},
        **_facts(W, options),
        seconds_at_a_given_ratio=round(by_ratio_seconds, 3),
        converged=result.converged,
        peer_agreement={
            peer: float(np.mean(labels == result.labels[y < 0]))
            for peer, (_, labels) in timed.items()
        },
    )


def _libraries(library: str) -> tuple[Any, ...]:
    arrays, prefix = ("numpy", "scipy") if library == "scipy" else ("cupy", "cupyx.scipy")
    names = arrays, f"{prefix}.sparse", f"{prefix}.sparse.linalg"
    return tuple(import_module(name) for name in names)


def _stock_centred(W: Any, y: Any, library: str) -> Any:
    """Label the unlabelled rows by `eigsh` and `cg`, loosened to our tolerance."""
    xp, sparse, linalg = _libraries(library)
    W = sparse.csr_matrix(W.astype(np.float64))
    scale = sparse.diags(xp.maximum(W @ xp.ones(len(y)), 1e-30) ** -0.5)
    W, free = (scale @ W @ scale).tocsr(), xp.asarray(np.flatnonzero(y < 0))

    def centred_product(x: Any) -> Any:
        out = W @ (x - x.mean())
        return (out - out.mean())[free]

    def unlabelled_product(x: Any) -> Any:
        whole = xp.zeros(len(y))
        whole[free] = x.ravel()
        return centred_product(whole)

    def operator(function: Any) -> Any:
        return linalg.LinearOperator((len(free),) * 2, function, dtype=np.float64)

    top = linalg.eigsh(operator(unlabelled_product), k=1, which="LA", tol=1e-4)[0][0]
    system = operator(lambda x: 1.01 * top * x.ravel() - unlabelled_product(x))
    sources = (centred_product(xp.asarray(column)) for column in one_hot(y, True).T)
    scores = xp.stack([linalg.cg(system, source, rtol=1e-4)[0] for source in sources])
    labels = scores.argmax(axis=0)
    return labels if library == "scipy" else labels.get()


def _cupyx_solve(name: str, W: Any, y: Any) -> Any:
    """Solve by Jacobi-preconditioned `cg`, one class at a time."""
    xp, sparse, linalg = _libraries("cupyx")
    W = sparse.csr_matrix(W.astype(np.float64))
    degrees, labels = W @ xp.ones(len(y)), xp.asarray(one_hot(y, name == "poisson"))
    free = xp.asarray((y < 0) | (name == "poisson"))
    sources = labels if name == "poisson" else (W @ labels) * free[:, None]
    system = linalg.LinearOperator(
        W.shape, lambda x: free * (degrees * x - W @ x), dtype=np.float64
    )
    jacobi = sparse.diags(1 / degrees).tocsr()
    columns = [linalg.cg(system, b.copy(), rtol=1e-4, M=jacobi, maxiter=5000)[0] for b in sources.T]
    scores = xp.stack(columns, axis=1)
    return (
        scores - degrees @ scores / degrees.sum() if name == "poisson" else scores + labels
    ).get()


def _facts(W: Any, options: argparse.Namespace) -> dict[str, Any]:
    return {"rows": W.shape[0], "entries": W.nnz, "device": options.device}


if __name__ == "__main__":
    main()
