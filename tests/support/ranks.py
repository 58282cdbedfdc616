"""Run a function in several real processes joined by gloo."""

import pickle
import tempfile
from pathlib import Path

import torch.distributed as dist
import torch.multiprocessing as mp

from mdrl_scale.backend.ranks import Ranks


def on_ranks(size, function, *arguments):
    """Each rank's result of `function(ranks, *arguments)`, a function at a module's top level."""
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(_rank_main, (size, folder, function, arguments), nprocs=size)
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(size)]


def _rank_main(rank, size, folder, function, arguments):
    dist.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=size)
    result = function(Ranks(rank, size), *arguments)
    Path(folder, str(rank)).write_bytes(pickle.dumps(result))
    dist.destroy_process_group()
