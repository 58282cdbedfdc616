"""The siamese network as a LightningModule: its step, early stopping and exact resume."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from mdrl_scale.config import TrainerSettings
from mdrl_scale.embed.mining import triplet_loss
from mdrl_scale.embed.network import encode, set_weights, weights_of
from mdrl_scale.embed.probe import Probe
from mdrl_scale.embed.training_config import TrainingConfig
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, load_if_whole, save_bundle

_CHECKS = 20  # of the held-out labels, in a full run


class Batches(Protocol):
    config: TrainingConfig

    def batch(self, step: int) -> tuple[Any, np.ndarray]:
        """Return this rank's inputs, and the labels that the loss compares their outputs with."""


@dataclass
class Progress:
    """All that a resumed run needs, beside the weights and the optimiser."""

    step: int = 0
    finished: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)  # a stack has a list of losses
    recent_losses: list[Any] = field(default_factory=list)  # tensors, to spare a GPU a wait
    best_loss: float | None = None
    best_weights: Bundle | None = None
    checks_since_best: int = 0


class Siamese(pl.LightningModule):
    """Trains an encoder with the triplet loss. Subclasses may change `points` and `loss`.

    To Lightning, a "batch" is a step's number, from which the sampler makes the rows. The
    checkpoint lies in `job.scratch`, under `name`.
    """

    series = "train"  # names the progress bar and the curve
    steps_a_poll = 10  # asking whether any rank was signalled is a collective

    def __init__(
        self,
        encoder: nn.Module,
        sampler: Batches,
        settings: TrainerSettings,
        job: Job,
        name: str,
        held_out: Probe | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.sampler, self.held_out, self.job = encoder, sampler, held_out, job
        self.config, self.settings = sampler.config, settings
        self.checkpoint = job.scratch and job.scratch / name
        self.advance: Callable[[int], None] = lambda steps: None
        self.progress = Progress()
        self._moments: Bundle = {}
        self._saved_at = time.monotonic()
        self._ahead: dict[int, Future] = {}
        self._maker = ThreadPoolExecutor(1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        options: dict[str, Any] = {"weight_decay": self.config.weight_decay, "fused": True}
        if self.config.optimiser == "sgd":
            self.optimiser: Any = torch.optim.SGD(self.parameters(), momentum=0.9, **options)
        else:
            self.optimiser = torch.optim.AdamW(self.parameters(), betas=(0.9, 0.99), **options)
        if self._moments:
            state = {
                int(number): {name: torch.tensor(value) for name, value in moments.items()}
                for number, moments in self._moments.items()
            }
            self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})
        return self.optimiser

    def training_step(self, step: int) -> Tensor:
        config = self.config
        self.optimiser.param_groups[0]["lr"] = config.rate_at(step)
        if config.architecture["kind"] == "own":
            self._seed_dropout(step)
        inputs, labels = self._batch(step)
        loss = self.loss(self.points(inputs), labels)
        self.progress.recent_losses.append(loss.detach())
        return loss.sum()

    def points(self, inputs: Any) -> Tensor:
        return self.encoder(torch.from_numpy(inputs).to(self.device, non_blocking=True))

    def loss(self, points: Tensor, labels: np.ndarray) -> Tensor:
        config, ranks = self.config, self.job.ranks
        return triplet_loss(
            points, labels, config.margin, config.mining, relative=config.relative, ranks=ranks
        )

    def on_train_batch_start(self, *_: Any) -> int | None:
        return -1 if self.progress.finished else None  # Lightning's sign to stop

    def on_train_batch_end(self, *_: Any) -> None:
        progress, steps = self.progress, self.config.steps
        progress.step += 1
        self.advance(1)
        if progress.step % math.ceil(steps / _CHECKS) == 0 or progress.step == steps:
            self._check()
        if progress.step == steps or progress.checks_since_best >= self.config.patience:
            progress.finished = True
        due = time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds
        if progress.finished or due:
            self.save()
        if progress.step % self.steps_a_poll == 0:
            self.job.stop_if_asked(self.save)

    def save(self) -> None:
        """Write a checkpoint. Only the first rank does, so that all resume from the same step."""
        self._saved_at = time.monotonic()
        if self.checkpoint is None or not self.job.ranks.first:
            return
        self.progress.recent_losses = _plain(self.progress.recent_losses)
        moments = {
            str(number): {name: value.cpu().numpy() for name, value in state.items()}
            for number, state in self.optimiser.state_dict()["state"].items()
        }
        state = {"weights": weights_of(self.encoder), "moments": moments}
        save_bundle(self.checkpoint, state | {"progress": vars(self.progress)})

    def resume(self) -> None:
        """A collective: take up the first rank's checkpoint, if it has one."""
        if self.checkpoint is None:
            return
        ranks = self.job.ranks
        saved = ranks.agreed(load_if_whole(self.checkpoint) if ranks.first else None)
        if saved is not None:
            set_weights(self.encoder, saved["weights"])
            self._moments, self.progress = saved["moments"], Progress(**saved["progress"])

    def _batch(self, step: int) -> tuple[Any, np.ndarray]:
        """Return the step's batch. For a GPU, a thread makes it during the step before."""
        if self.job.device == "cpu":
            return self.sampler.batch(step)
        batch = self._ahead.pop(step, None) or self._maker.submit(self.sampler.batch, step)
        if step + 1 < self.config.steps:
            self._ahead[step + 1] = self._maker.submit(self.sampler.batch, step + 1)
        return batch.result()

    def _check(self) -> None:
        """Add a point to the training curve, and keep the weights if they are the best so far."""
        progress, ranks = self.progress, self.job.ranks
        losses, progress.recent_losses = progress.recent_losses, []
        point = {"step": progress.step, "loss": np.mean(_plain(losses), axis=0).tolist()}
        if self.held_out is not None:
            points = encode(self.encoder, self.held_out.inputs, self.device.type)
            self.encoder.train()
            # One rank's figure, so that rounding cannot make the ranks stop at different steps.
            loss = float(ranks.sum(self.held_out.loss(points, self.config) if ranks.first else 0.0))
            point["held_out_loss"] = loss
            progress.checks_since_best += 1
            if progress.best_loss is None or loss <= progress.best_loss:
                progress.best_loss, progress.best_weights = loss, weights_of(self.encoder)
                progress.checks_since_best = 0
        progress.history.append(point)
        self.job.watcher.record(self.series, point)

    def _seed_dropout(self, step: int) -> None:
        seed = (self.job.seed * self.config.steps + step) * self.job.ranks.size + self.global_rank
        torch.default_generator.manual_seed(seed % 2**63)
        if self.on_gpu:
            torch.cuda.manual_seed(seed % 2**63)


def _plain(losses: list[Any]) -> list[Any]:
    return [loss.tolist() if isinstance(loss, Tensor) else loss for loss in losses]
