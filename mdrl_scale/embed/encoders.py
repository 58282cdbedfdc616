"""Build the network φ from a description that can be stored as JSON."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from mdrl_scale.backend.device import gpus_in_use
from mdrl_scale.embed.token_encoder import TokenEncoder
from mdrl_scale.errors import InputError

# {"kind": "mdrl" or "thesis", "inputs", "hidden", "width"} or {"kind": "own", "inputs", "encoder"}
# or {"kind": "tokens"} with the arguments of `TokenEncoder`
Architecture = dict[str, Any]


def build_encoder(architecture: Architecture, seed: int) -> nn.Module:
    kind, inputs = architecture["kind"], architecture["inputs"]
    with private_randomness("cpu"):
        torch.default_generator.manual_seed(seed)
        if kind == "own":
            return _users_encoder(inputs, architecture["encoder"]).float()
        if kind == "tokens":
            return TokenEncoder(**{key: one for key, one in architecture.items() if key != "kind"})
        build = _thesis_encoder if kind == "thesis" else _mdrl_encoder
        return build(inputs, architecture["hidden"], architecture["width"]).float()


def _mdrl_encoder(inputs: int, hidden: list[int], width: int) -> nn.Module:
    """Build a linear layer, followed by a GELU perceptron.

    The first layer adds no function that the second could not compute. But under weight decay a
    product of two matrices tends to a low rank, which drops the directions that say nothing.
    """
    first = min(max(inputs, 64), max(hidden, default=width))
    return nn.Sequential(
        nn.Linear(inputs, first, bias=False), *_perceptron(first, hidden, width, nn.GELU)
    )


def _thesis_encoder(inputs: int, hidden: list[int], width: int) -> nn.Module:
    encoder = nn.Sequential(*_perceptron(inputs, hidden, width, nn.Tanh))
    # With small biases a tanh network starts as an odd function, and is slow to learn an even one.
    for layer in encoder:
        if isinstance(layer, nn.Linear) and layer.bias is not None:
            nn.init.normal_(layer.bias)
    return encoder


def _perceptron(
    inputs: int, hidden: list[int], width: int, activation: type[nn.Module]
) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for units in hidden:
        layers += [nn.Linear(inputs, units), activation()]
        inputs = units
    return [*layers, nn.Linear(inputs, width, bias=False)]  # a last bias changes no distance


@contextmanager
def private_randomness(device: str) -> Iterator[None]:
    """Restore torch's global random generators on leaving the block."""
    with torch.random.fork_rng(gpus_in_use(device)):
        yield


def _users_encoder(inputs: int, description: dict[str, Any]) -> nn.Module:
    arguments = {**description}  # refuses a list of pairs, in which `own_code` sees no name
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
        raise InputError(
            f"embed.encoder._target_ must be a torch.nn.Module class: {target} is not."
        )
    try:
        return kind(inputs, **arguments)
    except TypeError as error:
        raise InputError(
            f"Cannot build the encoder {target} ({error}). Its first argument is the number of "
            "input columns, and the other keys of embed.encoder follow by name."
        ) from None
