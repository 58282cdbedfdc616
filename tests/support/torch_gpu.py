"""A stand-in for torch's CUDA devices, whose tensors really lie in the host's memory.

Like a real GPU, it refuses to mix devices and to be read as a numpy array. It records every
transfer. It shows where tensors are, not speed, streams or a driver's behaviour.
"""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


def gpu_of(tensor):
    """The GPU's number, or None on the host."""
    return vars(tensor).get("gpu")


def memory_of(tensor):
    """What DLPack would share."""
    assert gpu_of(tensor) is not None and tensor.is_contiguous()
    with torch._C.DisableTorchFunction():
        return tensor.numpy()


class _Gpus(TorchFunctionMode):
    def __init__(self, record):
        super().__init__()
        self.record = record

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = dict(options or {}), function.__name__
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor)]
        # A module's weights move in place, which cannot be followed. Host scalars go anywhere.
        tensors = [x for x in tensors if not isinstance(x, torch.nn.Parameter)]
        places = {gpu_of(x) for x in tensors if x.ndim or gpu_of(x) is not None}
        if len(places) > 1:
            raise RuntimeError(f"{name} mixes the devices {places}.")
        gpu = next(iter(places), None)
        if gpu is not None and function == torch.Tensor.device.__get__:
            return torch.device("cuda", gpu)
        if gpu is not None and name in ("numpy", "__array__"):
            raise TypeError("A tensor on the GPU was used as a host array.")
        arrays = [x for x in tree_leaves(arguments) if isinstance(x, np.ndarray)]
        if gpu is not None and arrays:
            # torch takes a host array as an index, and in no other way.
            assigning = name == "__setitem__" and not isinstance(arguments[2], np.ndarray)
            if not assigning and name != "__getitem__":
                raise TypeError(f"{name} mixes a host array with tensors on the GPU.")
            self.record.up += [x.size for x in arrays]
        if name == "all_to_all_single":
            self.record.sent.append((gpu is not None, tensors[1].nbytes))
        if gpu is not None and name == "tolist":
            self.record.down.append(arguments[0].numel())

        wanted = "cpu" if name == "cpu" else options.get("device")
        if name == "to" and isinstance(arguments[1], str | torch.device):
            wanted, arguments = arguments[1], (arguments[0], "cpu", *arguments[2:])
        if options.get("device") is not None:
            options["device"] = "cpu"
        result = function(*arguments, **options)
        if wanted is not None and not isinstance(result, torch.nn.Parameter):
            device = torch.device(wanted)
            target = (device.index or 0) if device.type == "cuda" else None
            if target != gpu and name in ("to", "cpu", "tensor", "as_tensor", "asarray"):
                result = result.clone()
                if None in (target, gpu):
                    (self.record.up if gpu is None else self.record.down).append(result.numel())
            gpu = target
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, torch.Tensor):
                tensor.gpu = gpu
        return result


@contextmanager
def pretend_torch_gpus(free_bytes=1 << 34):
    """Within this, torch takes `device="cuda"`. Yields the sizes of the copies `up` and `down`.

    `sent` says of each exchange between ranks whether it was on the GPU, and its bytes.
    """
    record = SimpleNamespace(up=[], down=[], sent=[])
    answers = {
        "_lazy_init": lambda: None,
        "current_device": lambda: 0,
        "mem_get_info": lambda gpu=0: (free_bytes, free_bytes),
        "synchronize": lambda gpu=0: None,
    }
    with mock.patch.multiple(torch.cuda, **answers), _Gpus(record):
        yield record
