"""Semi-hard mining, loss and backward, beside pytorch-metric-learning.

python -m benchmarks.mining [--rows 1024] [--repeats 3] [--device cuda]
"""

from collections.abc import Callable

import numpy as np
import torch

from benchmarks.timing import median_seconds, report, speed_parser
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
    """Return the loss and gradient of a class-balanced batch on the unit sphere."""
    points = torch.randn(rows, WIDTH, generator=torch.Generator().manual_seed(0))
    points = torch.nn.functional.normalize(points).to(device).requires_grad_()
    value = loss(points, np.arange(rows) % CLASSES)
    (gradient,) = torch.autograd.grad(value, points)
    return value.item(), gradient.cpu()


def main() -> None:
    options = speed_parser(__doc__, rows=1024).parse_args()

    def timed(loss: Loss) -> tuple[float, tuple[float, torch.Tensor]]:
        return median_seconds(
            lambda: step(loss, options.rows, options.device),
            options.repeats,
            warm=lambda: step(loss, min(options.rows, 256), options.device),
        )

    seconds, (value, gradient) = timed(ours)
    peer_seconds, (peer_value, peer_gradient) = timed(peer)
    report(
        f"semi-hard mining, loss and backward, batch {options.rows}",
        seconds,
        {"pytorch-metric-learning": peer_seconds},
        loss_difference=abs(value - peer_value) / peer_value,
        gradient_difference=float((gradient - peer_gradient).norm() / peer_gradient.norm()),
        device=options.device,
    )


if __name__ == "__main__":
    main()
