"""Build the network φ from a description that can be stored as JSON."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from mdrl_scale.errors import InputError

# Either {"inputs", "hidden", "width", "activation"} or {"inputs", "encoder"}, a user's own.
Architecture = dict[str, Any]

_ACTIVATIONS = {"gelu": nn.GELU, "tanh": nn.Tanh}


def build_encoder(architecture: Architecture, seed: int) -> nn.Module:
    with private_randomness("cpu"):
        torch.default_generator.manual_seed(seed)
        if "encoder" in architecture:
            return _users_encoder(architecture["inputs"], architecture["encoder"])
        layers: list[nn.Module] = []
        inputs = architecture["inputs"]
        for units in architecture["hidden"]:
            layers += [nn.Linear(inputs, units), _ACTIVATIONS[architecture["activation"]]()]
            inputs = units
        return nn.Sequential(*layers, nn.Linear(inputs, architecture["width"]))


@contextmanager
def private_randomness(device: str) -> Iterator[None]:
    """Put torch's global generators back as they were."""
    with torch.random.fork_rng([torch.cuda.current_device()] if device == "cuda" else []):
        yield


def _users_encoder(inputs: int, description: dict[str, Any]) -> nn.Module:
    arguments = dict(description)
    target = str(arguments.pop("_target_", ""))
    module_name, _, class_name = target.rpartition(".")
    if not module_name or not all(part.isidentifier() for part in target.split(".")):
        raise InputError(
            f"embed.encoder._target_ must name a class, such as my_models.Encoder, not {target!r}."
        )
    try:
        kind = getattr(importlib.import_module(module_name), class_name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"Cannot import the encoder {target} ({error}). Install it, or add its folder to "
            "PYTHONPATH."
        ) from None
    # A saved model names its class, so anything else that can be called is refused.
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"embed.encoder._target_ must be a torch.nn.Module class: {target} is not.")
    try:
        return kind(inputs, **arguments)
    except TypeError as error:
        raise InputError(
            f"Cannot build the encoder {target} ({error}). Its first argument is the number of "
            "input columns, and the other keys of embed.encoder follow by name."
        ) from None
