"""Any other text backbone that sentence-transformers loads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from mdrl_scale.backbone.text import WINDOW_TOKENS, TextBackbone, Window
from mdrl_scale.backbone.towers import check_vocabulary
from mdrl_scale.backbone.workers import sent
from mdrl_scale.store import Bundle

_LEAST_FILLED = 0.8  # of a piece's length, by its shortest text, once it is a quarter full


class SentenceBackbone(TextBackbone):
    model: Any

    def __init__(self, folder: Path, device: str, reading: Bundle) -> None:
        model = SentenceTransformer(
            str(folder),
            device="cpu",
            trust_remote_code=False,
            local_files_only=True,
            model_kwargs={"use_safetensors": True, "dtype": "float32"},
        )
        prefix = reading.get("prefix", model.prompts.get(model.default_prompt_name or ""))
        super().__init__(model, device, reading, prefix)
        tokenizer = model.tokenizer
        # A table of static word vectors has another kind, and reads a text of any length.
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            return
        if (model.max_seq_length or 0) > WINDOW_TOKENS:
            model.max_seq_length = WINDOW_TOKENS
        self.room = model.max_seq_length
        if tokenizer.pad_token is None:  # as in GPT-2
            tokenizer.pad_token = tokenizer.eos_token
        check_vocabulary(tokenizer)
        # In GPT-2 and CLIP, which spell every text, that token also marks the end.
        if tokenizer.unk_token_id != tokenizer.eos_token_id:
            self.unknown = tokenizer.unk_token_id

    def pooled(self, inputs: Any) -> Tensor:
        moved = {k: sent(v, self.device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        return torch.stack([one(dict(moved))["sentence_embedding"] for one in self.versions], 1)

    def _encode(self, texts: list[str]) -> list[np.ndarray]:
        inputs = self._tokens(texts)
        if "attention_mask" not in inputs:  # such a model needs no padding
            return [np.zeros(1, int)] * len(texts)
        pairs = zip(inputs["input_ids"].numpy(), inputs["attention_mask"].numpy(), strict=True)
        return [ids[mask > 0] for ids, mask in pairs]

    def _count(self, text: str) -> int:
        return len(self.model.tokenizer(text, verbose=False)["input_ids"])

    def _spelt(self, ids: np.ndarray) -> str:
        return self.model.tokenizer.decode(ids, skip_special_tokens=True)

    def _fitting(self, lengths: np.ndarray, tokens: int) -> int:
        longest = max(lengths[0], 1)
        most = max(1, tokens // longest)
        return max(most // 4, int(np.sum(lengths[:most] >= _LEAST_FILLED * longest)))

    def _inputs(self, windows: Sequence[Window]) -> Any:
        return self._tokens([text for text, _ in windows])

    def _tokens(self, texts: list[str]) -> Any:
        return self.model.preprocess(texts, prompt=self.prefix or None)
