"""Run a plain BERT, as both default text backbones are, with torch and `tokenizers` alone.

That spares seconds of imports. The texts of a piece lie end to end, so no layer works on padding.
The parameters have the names and the order that sentence-transformers gives them.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from mdrl_scale.backbone.bert_files import TABLES, BertFiles, parts_of
from mdrl_scale.backbone.linear import Linear
from mdrl_scale.backbone.text import WINDOW_TOKENS, TextBackbone, Window
from mdrl_scale.backbone.workers import sent
from mdrl_scale.backend.device import by_device
from mdrl_scale.store import Bundle

# Attention takes one call for each length. A GPU pads to a multiple, so that it needs few calls.
_LENGTH_STEP = by_device(cpu=1, gpu=8)
_ATTENTION_IN_FLOAT32 = by_device(cpu=True, gpu=False)  # on a CPU, that is the faster kernel
_SMALL_PRODUCT = 1 << 26  # multiplications in one layer, as for 450 tokens of width 384
_FEWEST_TOKENS = 64  # that are worth a thread of their own


class BertBackbone(TextBackbone):
    autocasts = False
    room: int

    def __init__(self, files: BertFiles, device: str, reading: Bundle) -> None:
        super().__init__(_modules(files), device, reading, reading.get("prefix"))
        self.files, self.tokenizer = files, files.tokenizer
        self.room = min(files.room, WINDOW_TOKENS)
        width = self.model.get_parameter(f"0.model.{TABLES[0]}.weight").shape[1]
        self._small_tokens = _SMALL_PRODUCT // width**2
        model = self.tokenizer.model
        # A Unigram model does not name its unknown token, but gives it for a sign that none has.
        unknown = getattr(model, "unk_token", None)
        found = model.tokenize(unknown or "\U0010fffd")
        self.unknown = found[0].id if len(found) == 1 else None

    def pooled(self, inputs: Any) -> Tensor:
        """Return the vectors of all versions, which share the layers below the first tuned one."""
        ids, places, mask = sent(inputs["tokens"], self.device)
        shapes, sizes = inputs["shapes"], [count * length for count, length in inputs["shapes"]]
        masks = [one.view(shape) for one, shape in zip(mask.split(sizes), shapes, strict=True)]
        versions = [one[0].model for one in self.versions]
        word, position, kind = (versions[0].get_submodule(name) for name in TABLES)
        states = [word(ids) + kind.weight[0] + position(places)]
        for stages in zip(*map(_stages, versions), strict=True):
            if any(stage is not stages[0] for stage in stages):
                states *= len(stages) // len(states)
            states = [self._run(*pair, masks) for pair in zip(stages, states, strict=False)]
        states *= len(versions) // len(states)
        return torch.stack([self._pool(one.split(sizes), masks) for one in states], 1)

    def is_small(self, inputs: Any) -> bool:
        return inputs["tokens"].shape[1] <= self._small_tokens

    def freeze_trunk(self) -> None:
        self.requires_grad_(False)
        for layer in _stages(self.model.get_submodule("0.model"))[1 + self.files.layers // 2 :]:
            layer.requires_grad_(True)

    def _run(self, stage: Any, states: Tensor, masks: list[Tensor]) -> Tensor:
        if isinstance(stage, nn.LayerNorm):
            return stage(states)
        attention, output = stage.attention, stage.output
        query, *others = attention.self.values()
        mixed = self._attend(*query.beside(others, states), masks=masks)
        states = attention.output.LayerNorm(states + attention.output.dense(mixed))
        wide = stage.intermediate.dense(states)
        wide = gelu(wide) if wide.requires_grad else torch.ops.aten.gelu_(wide)
        return output.LayerNorm(states + output.dense(wide))

    def _attend(self, *parts: Tensor, masks: list[Tensor]) -> Tensor:
        if _ATTENTION_IN_FLOAT32[self.device]:
            parts = tuple(part.float() for part in parts)
        sizes, found, pads = [mask.numel() for mask in masks], [], _LENGTH_STEP[self.device] > 1
        for mask, *own in zip(
            masks, *(part.split_with_sizes(sizes) for part in parts), strict=True
        ):
            query, key, value = (
                one.view(*mask.shape, self.files.heads, -1).transpose(1, 2) for one in own
            )
            real = mask[:, None, None] > 0 if pads else None
            mixed = scaled_dot_product_attention(query, key, value, real)
            found.append(mixed.transpose(1, 2).reshape(own[0].shape))
        return torch.cat(found)

    def _pool(self, states: Sequence[Tensor], masks: list[Tensor]) -> Tensor:
        """Return the first token's vector or the sum over the tokens, as only direction counts."""
        texts = [(one.view(*mask.shape, -1), mask) for one, mask in zip(states, masks, strict=True)]
        if self.files.pooling == "cls":
            return torch.cat([one[:, 0] for one, _ in texts])
        return torch.cat([(one * mask[..., None]).sum(1) for one, mask in texts])

    def _encode(self, texts: list[str]) -> list[np.ndarray]:
        found = self.tokenizer.encode_batch_fast([(self.prefix or "") + text for text in texts])
        whole = (one.ids for one in found)
        return [np.array(ids[:-1][: self.room - 1] + ids[-1:]) for ids in whole]

    def _count(self, text: str) -> int:
        return len(self.tokenizer.encode_batch_fast([text])[0])

    def _spelt(self, ids: np.ndarray) -> str:
        return self.tokenizer.decode(ids.tolist(), skip_special_tokens=True)

    def _piece_tokens(self, lengths: np.ndarray) -> int:
        """Deal a few texts, as a server gets them, into a small piece for each thread of a CPU."""
        most = super()._piece_tokens(lengths)
        share = int(lengths.sum()) // torch.get_num_threads() + int(lengths.max(initial=0))
        if self.device != "cpu" or torch.is_grad_enabled() or share > self._small_tokens:
            return most
        return min(max(share, _FEWEST_TOKENS), most)

    def _fitting(self, lengths: np.ndarray, tokens: int) -> int:
        return int(np.searchsorted(np.cumsum(self._padded(lengths[:tokens])), tokens, "right"))

    def _inputs(self, windows: Sequence[Window]) -> Any:
        """Return each token's id, place and mask, and the shape of each run of equal lengths."""
        lengths = np.array([len(ids) for _, ids in windows])
        padded = self._padded(lengths)
        places = np.arange(padded.sum()) - np.repeat(np.cumsum(padded) - padded, padded)
        mask, ids = places < np.repeat(lengths, padded), np.zeros_like(places)
        ids[mask] = np.concatenate([own for _, own in windows])
        shapes = [(len(list(run)), length) for length, run in groupby(padded.tolist())]
        return {"tokens": torch.from_numpy(np.stack([ids, places * mask, mask])), "shapes": shapes}

    def _padded(self, lengths: np.ndarray) -> np.ndarray:
        return lengths + -lengths % _LENGTH_STEP[self.device]


def _stages(bert: Any) -> list[nn.Module]:
    return [bert.embeddings.LayerNorm, *bert.encoder.layer.values()]


def _modules(files: BertFiles) -> nn.Module:
    """Return the weights as a tree of modules. The tables are read from the file on demand."""
    stored, bert = load_file(files.weights), nn.ModuleDict()
    # No vector passes the pooler, but it is among the tuned weights of format 2.
    width = len(stored["embeddings.LayerNorm.bias"])
    stored.setdefault("pooler.dense.weight", torch.zeros(width, width))
    stored.setdefault("pooler.dense.bias", torch.zeros(width))
    for name in *TABLES, *parts_of(files.layers), "pooler.dense":
        part: nn.Module
        if name in TABLES:
            part = nn.Embedding.from_pretrained(stored[f"{name}.weight"].float())
        else:
            pair = (stored[f"{name}.{kind}"] for kind in ("weight", "bias"))
            weight, bias = (nn.Parameter(one.to(torch.float32, copy=True)) for one in pair)
            if name.endswith("LayerNorm"):
                part = nn.LayerNorm(width, files.epsilon)
                part.weight, part.bias = weight, bias
            else:
                part = Linear(weight, bias)
        *path, last = name.split(".")
        parent: Any = bert
        for step in path:
            if step not in parent:
                parent[step] = nn.ModuleDict()
            parent = parent[step]
        parent[last] = part
    return nn.Sequential(nn.ModuleDict({"model": bert}))
