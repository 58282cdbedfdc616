"""Semi-hard mining, loss and backward beside pytorch-metric-learning; memory at a large batch.

python -m benchmarks.mining [--rows 1024] [--large 8192] [--repeats 3] [--device cpu] [--threads N]
"""

import argparse
import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import median_seconds, report
from mdrl_scale.embed.mining import triplet_loss

CLASSES, WIDTH, MARGIN = 10, 32, 0.2

Loss = Callable[[torch.Tensor, np.ndarray], torch.Tensor]


def ours(points: torch.Tensor, labels: np.ndarray) -> torch.Tensor:
    return triplet_loss(points, labels, MARGIN, "semi_hard")


def peer(points: torch.Tensor, labels: np.ndarray) -> torch.Tensor:
    from pytorch_metric_learning import distances, losses, miners

    distance = distances.LpDistance(normalize_embeddings=False)
    codes = torch.from_numpy(labels).to(points.device)
    triplets = miners.TripletMarginMiner(MARGIN, "semihard", distance=distance)(points, codes)
    return losses.TripletMarginLoss(MARGIN, distance=distance)(points, codes, triplets)


def step(loss: Loss, rows: int, device: str) -> tuple[float, torch.Tensor]:
    """The loss and gradient of a class-balanced batch on the unit sphere."""
    points = torch.randn(rows, WIDTH, generator=torch.Generator().manual_seed(0))
    points = torch.nn.functional.normalize(points).to(device).requires_grad_()
    value = loss(points, np.arange(rows) % CLASSES)
    (gradient,) = torch.autograd.grad(value, points)
    return value.item(), gradient.cpu()


def peak_gb(rows: int, device: str) -> float:
    """To be called in a fresh process. On the CPU it is all of the process, torch included."""
    step(ours, rows, device)
    if device == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9
    # Unlike ru_maxrss, this does not start from the parent's peak.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1024, help="of the timed batch")
    parser.add_argument("--large", type=int, default=8192, help="of the batch measured for memory")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    def timed(loss: Loss) -> tuple[float, tuple[float, torch.Tensor]]:
        return median_seconds(
            lambda: step(loss, options.rows, options.device),
            options.repeats,
            warm=lambda: step(loss, min(options.rows, 256), options.device),
        )

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        peak = pool.apply(peak_gb, (options.large, options.device))
    seconds, (value, gradient) = timed(ours)
    peer_seconds, (peer_value, peer_gradient) = timed(peer)
    report(
        f"semi-hard mining, loss and backward, batch {options.rows}",
        seconds,
        {"pytorch-metric-learning": peer_seconds},
        "30x; batch 8192 under 3 GB",
        loss_difference=abs(value - peer_value) / peer_value,
        gradient_difference=float((gradient - peer_gradient).norm() / peer_gradient.norm()),
        large_batch=options.large,
        large_batch_peak_gb=round(peak, 2),
        device=options.device,
        threads=options.threads,
    )


if __name__ == "__main__":
    main()
