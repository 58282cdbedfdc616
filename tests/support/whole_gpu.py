"""All the stand-ins for a GPU together, on which a whole job can run."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace

import pytest
import torch

from mdrl_scale.embed import trainer
from tests.support import faiss_gpu
from tests.support.cupy_double import pretend_gpu
from tests.support.host_values import profiled
from tests.support.torch_gpu import pretend_torch_gpus


@contextmanager
def gpu_that_trains_on_the_cpu():
    run_bare = trainer.run_bare

    def on_the_cpu(module, mixed):
        module.job = replace(module.job, device="cpu")
        with profiled(None), torch._C.DisableTorchFunction():
            run_bare(module, mixed=False)

    with (
        pytest.MonkeyPatch.context() as patch,
        pretend_gpu() as cupy,
        pretend_torch_gpus() as copies,
    ):
        faiss_gpu.install(patch)
        patch.setattr(trainer, "run_bare", on_the_cpu)
        patch.setattr(trainer, "private_randomness", lambda device: nullcontext())
        patch.setattr(torch.cuda, "get_device_name", lambda: "a stand-in")
        copies.cupy = cupy
        yield copies
