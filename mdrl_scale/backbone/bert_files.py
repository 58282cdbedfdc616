"""Tell from its files whether a model is a plain BERT, which `bert.py` runs.

Any setting that is not known to be harmless leaves the model to sentence-transformers.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer, normalizers, pre_tokenizers

_LAYER_PARTS = (
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)
TABLES = [f"embeddings.{kind}_embeddings" for kind in ("word", "position", "token_type")]

# The value that each setting must have, if it is there.
_MODEL = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
_MODEL |= {"auto_map": None, "quantization_config": None, "is_causal": False}
_TOKENIZER: dict[str, Any] = {"truncation_side": "right", "padding_side": "right", "auto_map": None}
_TOKENIZER |= {"split_special_tokens": False, "add_prefix_space": None, "chat_template": None}
_TRANSFORMER = {
    "do_lower_case": False,
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}
_ENCODER = {"model_type": "SentenceTransformer", "default_prompt_name": None, "truncate_dim": None}
_POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}
_MODULES = ["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]


@dataclass(frozen=True)
class BertFiles:
    weights: Path
    tokenizer: Tokenizer  # it neither pads nor cuts
    layers: int
    heads: int
    epsilon: float
    room: int  # the tokens that it reads at once
    pooling: str  # "mean" or "cls"

    @classmethod
    def of(cls, folder: Path) -> "BertFiles | None":
        """Return None for any other model, and for damaged files, whose fault the library names."""
        try:
            return cls._read(folder)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, SafetensorError):
            return None

    @classmethod
    def _read(cls, folder: Path) -> "BertFiles | None":
        model, words = _json(folder / "config.json"), _json(folder / "tokenizer_config.json")
        modules, own = _json(folder / "modules.json"), _json(folder / "sentence_bert_config.json")
        room, pooling = own.pop("max_seq_length", None), _pooling(folder, modules)
        is_plain = (
            model["model_type"] == "bert"
            and _agrees(model, _MODEL)
            and _agrees(words, _TOKENIZER)
            and _agrees(_TRANSFORMER, own)
            and own.keys() <= _TRANSFORMER.keys()
            and _agrees(_json(folder / "config_sentence_transformers.json"), _ENCODER)
            and not (folder / "adapter_config.json").exists()
        )
        if not is_plain or pooling not in _POOLINGS.values():
            return None
        weights, layers = folder / "model.safetensors", model["num_hidden_layers"]
        needed = [f"{part}.{kind}" for part in parts_of(layers) for kind in ("weight", "bias")]
        with safe_open(weights, "numpy") as file:
            if not {*needed, *(f"{table}.weight" for table in TABLES)} <= set(file.keys()):
                return None
        if (tokenizer := _tokenizer(folder, words)) is None:
            return None
        most = model["max_position_embeddings"]
        if not (modules and room):
            room = min(words.get("model_max_length") or most, most)
        heads, epsilon = model["num_attention_heads"], model["layer_norm_eps"]
        return cls(weights, tokenizer, layers, heads, epsilon, int(room), pooling)


def parts_of(layers: int) -> list[str]:
    """Return the names of the parts that have a weight and a bias, in the order of transformers."""
    within = (f"encoder.layer.{n}.{part}" for n in range(layers) for part in _LAYER_PARTS)
    return ["embeddings.LayerNorm", *within]


def _pooling(folder: Path, modules: Any) -> Any:
    """Return how the tokens' vectors become one, or None if any other step follows."""
    if not modules:
        return "mean"
    kinds = [one["type"].split(".") for one in modules]
    names = [kind[-1] for kind in kinds if kind[0] == "sentence_transformers"]
    if len(names) < len(kinds) or names not in _MODULES or modules[0]["path"]:
        return None
    settings = _json(folder / modules[1]["path"] / "config.json")
    chosen = [_POOLINGS.get(k, v) for k, v in settings.items() if "pooling_mode" in k and v]
    return chosen[0] if len(chosen) == 1 and settings.get("include_prompt", True) else None


def _tokenizer(folder: Path, settings: dict[str, Any]) -> Tokenizer | None:
    """Return the tokenizer of tokenizer.json, unless transformers would build another."""
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception:  # it raises nothing narrower
        return None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    kind, normaliser = settings.get("tokenizer_class", "BertTokenizer"), tokenizer.normalizer
    is_same = kind in ("PreTrainedTokenizerFast", "TokenizersBackend") or (
        kind in ("BertTokenizer", "BertTokenizerFast")
        and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(normaliser, normalizers.BertNormalizer)
        and normaliser.clean_text
        and normaliser.lowercase == settings.get("do_lower_case", True)
        and normaliser.handle_chinese_chars == settings.get("tokenize_chinese_chars", True)
        and normaliser.strip_accents == settings.get("strip_accents")
    )
    added = [one["content"] for one in settings.get("added_tokens_decoder", {}).values()]
    has_all = None not in map(tokenizer.token_to_id, [*added, *_json(folder / "added_tokens.json")])
    marks = tokenizer.encode("a").special_tokens_mask  # one before the text, and one after it
    return tokenizer if is_same and has_all and marks[0] and marks[-1] and sum(marks) == 2 else None


def _agrees(settings: dict[str, Any], expected: dict[str, Any]) -> bool:
    return all(settings.get(name, value) == value for name, value in expected.items())


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
