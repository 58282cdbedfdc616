"""Ranks see the GPUs in CUDA_VISIBLE_DEVICES, and gloo carries what NCCL would.

MDRL_TEST_GPUS says how they behave: "working", "no driver on rank 1", "refusing" or "hanging".
"""

import os
import time

import torch.distributed as dist

HOW = os.environ["MDRL_TEST_GPUS"]


def install(devices):
    start, exchange = dist.init_process_group, devices._exchange

    def why_no_cuda():
        if f"no driver on rank {os.environ['RANK']}" == HOW:
            return "no NVIDIA driver is found"
        return None

    def visible_gpus():
        return os.environ["CUDA_VISIBLE_DEVICES"].split(",")

    def take_gpu(gpu):
        os.environ["MDRL_TEST_TAKEN"] = visible_gpus()[gpu]

    def start_on_gloo(backend, **options):
        os.environ["MDRL_TEST_BACKEND"] = backend
        start("gloo", **options)

    def exchange_on_cpu(device, rank, size):
        if HOW == "refusing" and rank == 1:
            raise dist.DistBackendError("NCCL error:\nCuda failure 101 'invalid device ordinal'")
        if HOW == "hanging":
            time.sleep(1000)
        return exchange("cpu", rank, size)

    for function in (why_no_cuda, visible_gpus, take_gpu):
        setattr(devices.local, function.__name__, function)
    dist.init_process_group, devices._exchange = start_on_gloo, exchange_on_cpu
