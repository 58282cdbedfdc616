"""Run a Lightning Trainer inside a job that already owns its processes, signals and files."""

import logging
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
import torch.distributed as dist
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy

from mdrl_scale.backend.device import gpus_in_use
from mdrl_scale.backend.precision import full_precision, has_bfloat16
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.embed.encoders import private_randomness
from mdrl_scale.embed.module import Siamese
from mdrl_scale.runtime.environment import restoring

_BANNER_LOGS = (
    "pytorch_lightning.utilities.rank_zero",
    "lightning_fabric.utilities.rank_zero",
    "pytorch_lightning.accelerators.cuda",
)


@full_precision()
def train(module: Siamese, one_thread: bool = False, bare: bool = False) -> None:
    """A collective: take up the module's checkpoint, and run the steps that it has left.

    `bare` is for a small network in one process, whose steps the Trainer would slow by a third.
    """
    job, threads = module.job, torch.get_num_threads()
    module.resume()
    if module.progress.finished:
        return
    with (
        job.watcher.progress(module.series, module.config.steps) as module.advance,
        private_randomness(job.device),
        torch.enable_grad(),
        ExitStack() as undo,
    ):
        module.advance(module.progress.step)
        if one_thread and threads > 1:
            torch.set_num_threads(1)
            undo.callback(torch.set_num_threads, threads)
        run = run_bare if bare else run_steps
        run(module.train(), mixed=module.settings.mixed_precision and has_bfloat16(job.device))


def run_bare(module: Siamese, mixed: bool) -> None:
    """Take the steps that Lightning's Trainer would, in a plain loop."""
    optimiser = module.to(module.job.device).configure_optimizers()
    while not module.progress.finished:
        with torch.autocast(module.job.device, torch.bfloat16, enabled=mixed):
            loss = module.training_step(module.progress.step)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        module.on_train_batch_end()


def run_steps(module: Siamese, mixed: bool) -> None:
    """Take the steps with Lightning's Trainer, under DDP if the job has several ranks."""
    job = module.job
    strategy: Any = "auto"
    if job.ranks.size > 1:
        foreign = module.config.architecture["kind"] in ("own", "backbone")
        strategy = _JoinedDDP(find_unused_parameters=foreign)
    # Lightning exports an order of GPUs too late for this process, but not for its children.
    with _quiet(), restoring(["CUDA_DEVICE_ORDER"]):
        trainer = pl.Trainer(
            accelerator=job.device,
            devices=gpus_in_use(job.device) or 1,
            num_nodes=job.ranks.size,
            strategy=strategy,
            plugins=[_JobEnvironment(job.ranks)],
            precision="bf16-mixed" if mixed else "32-true",
            max_epochs=1,
            barebones=True,
            use_distributed_sampler=False,
            default_root_dir=os.devnull,  # under SLURM, it would load any hpc_ckpt_* found there
        )
        # The job owns the signals. Lightning has no switch for that, and no hook early enough to
        # put a handler back in time. This private name is why pyproject.toml bounds its version.
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit(module, range(module.progress.step, module.config.steps))
        except SystemExit as error:
            # Lightning answers Ctrl-C by ignoring later ones and leaving the interpreter.
            if not isinstance(error.__context__, KeyboardInterrupt):
                raise
            signal.signal(signal.SIGINT, on_interrupt)
            raise KeyboardInterrupt from None


class _JobEnvironment(LightningEnvironment):
    """Tells Lightning that each rank is a node with one device, so that it looks for no SLURM."""

    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self._ranks = ranks

    def node_rank(self) -> int:
        return self._ranks.rank

    def local_rank(self) -> int:
        return 0

    def teardown(self) -> None:
        """Do nothing, since the default would delete WORLD_SIZE from the environment."""


class _JoinedDDP(DDPStrategy):
    """DDP on the process group that is already up."""

    @property
    def launcher(self) -> None:
        """Return None, since even a launcher that starts no process changes torch's threads."""

    def setup_distributed(self) -> None:
        """Make no group, and leave the global seeds alone."""

    def configure_ddp(self) -> None:
        super().configure_ddp()
        # Lightning would register a `ddp_comm_hook` only on CUDA.
        self.model.register_comm_hook(None, _mean_in_float64)  # type: ignore[union-attr, operator]


def _mean_in_float64(_: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Average a bucket of gradients in float64, so that a resumed run rounds alike.

    DDP lays its buckets out anew after the first step, which changes the order of a sum over
    three ranks or more.
    """
    summed = dist.all_reduce(bucket.buffer().double(), async_op=True).get_future()
    return summed.then(lambda done: bucket.buffer().copy_(done.value()[0] / dist.get_world_size()))


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back Lightning's banners and its advice on options that the user cannot set."""

    def grave(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO

    for name in _BANNER_LOGS:
        logging.getLogger(name).addFilter(grave)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for name in _BANNER_LOGS:
            logging.getLogger(name).removeFilter(grave)
