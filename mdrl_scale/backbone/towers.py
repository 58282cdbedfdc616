"""Models such as SigLIP and CLIP, which have a tower for images and one for texts.

Rows pass through the first. The second reads only a few phrases, so it is loaded for those alone,
and is never tuned or stored.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

# How the names of the weights start that no image passes through.
TEXT_SIDE = "text_", "logit_"
_LEAST_VOCABULARY = 10
SAFELY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
_PHRASES_AT_ONCE = 16


def weight_shapes(path: Path) -> Iterator[tuple[str, list[int]]]:
    """Yield the name and the shape of each weight in a file, from its header."""
    from safetensors import SafetensorError, safe_open

    # Loading says what is wrong with a damaged file.
    with suppress(SafetensorError, OSError), safe_open(path, "numpy") as file:
        for name in file.keys():  # noqa: SIM118
            yield name, file.get_slice(name).get_shape()


def has_text_tower(folder: Path) -> bool:
    """Return whether the files of an image backbone hold a tower for texts."""
    weights = (one for path in folder.glob("*.safetensors") for one in weight_shapes(path))
    return any(name.startswith("text_model.") for name, _ in weights)


def load_model(folder: Path) -> tuple[Any, list[str]]:
    """Return the model in a folder, and the names of the weights that its files lack."""
    from transformers import AutoModel

    model, loading = AutoModel.from_pretrained(
        folder, use_safetensors=True, dtype="float32", output_loading_info=True, **SAFELY
    )
    return model, list(loading["missing_keys"])


def empty_text_side(model: Any) -> None:
    """Free the weights of a model with two towers that no image passes through.

    They keep their names and places. Older models and checkpoints list them, and still load.
    """
    unused = {name: one for name, one in model.named_parameters() if name.startswith(TEXT_SIDE)}
    if not unused or not hasattr(model, "get_text_features"):
        return
    for weight in unused.values():
        weight.requires_grad_(False).data = weight.new_zeros([0] * weight.ndim)

    def skip(module: Any, state: dict[str, Any], prefix: str, *_: Any) -> None:
        state.update({prefix + name: one.data for name, one in unused.items()})

    model.register_load_state_dict_pre_hook(skip)


def check_vocabulary(tokenizer: Any) -> None:
    """transformers makes up a tokenizer of special tokens alone when its files are missing."""
    if len(tokenizer) < len(set(tokenizer.all_special_ids)) + _LEAST_VOCABULARY:
        raise FileNotFoundError("the files of its tokenizer are missing")


def text_features(folder: Path, phrases: Sequence[str], device: str) -> np.ndarray:
    """Return the text tower's vector of each phrase. Only the start of a long one is read."""
    import torch
    from transformers import AutoTokenizer

    from mdrl_scale.backend.precision import full_precision

    tokenizer = AutoTokenizer.from_pretrained(folder, **SAFELY)
    check_vocabulary(tokenizer)
    model, missing = load_model(folder)
    if any(name.startswith("text_") for name in missing):
        raise FileNotFoundError("its files lack the weights of some layers")
    del model.vision_model
    model.to(device).eval()
    # SigLIP pools the last position, so it needs the padding and the lower case of its training.
    # Neither changes the vectors of CLIP.
    length = min(tokenizer.model_max_length, model.config.text_config.max_position_embeddings)
    options = {"padding": "max_length", "max_length": length, "truncation": True}
    found = []
    for start in range(0, len(phrases), _PHRASES_AT_ONCE):
        some = [one.lower() for one in phrases[start : start + _PHRASES_AT_ONCE]]
        tokens = tokenizer(some, return_tensors="pt", **options).to(device)
        with torch.no_grad(), full_precision():
            found.append(model.get_text_features(**tokens).pooler_output.cpu().numpy())
    return np.concatenate(found)
