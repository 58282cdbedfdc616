"""Tune a small text backbone for `gpu_check`. It is made here, as there may be no network."""

import string
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.data.content.embed import backbone_of
from mdrl_scale.doctor.checks import Check
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.pipeline import label_rows
from mdrl_scale.runtime.job import Job

TUNING = {"tune": True, "class_names": False, "steps": 30, "learning_rate": 3e-3}
MOST_WRONG = 0.1
MOST_DIFFERENCE = 0.05  # between unit vectors, as a GPU computes them in bfloat16
_TOPICS = ["loan money", "bread soup", "tennis goal"]
_FILLERS = "the my about today please some again this our new old next last good big small"
_ROWS, _LABELS = 360, 120


def make_backbone(folder: Path) -> None:
    """Write a one-layer BERT with random weights, whose tokenizer spells any English text."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    signs = string.ascii_lowercase + string.digits + string.punctuation
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *signs, *(f"##{s}" for s in signs)]
    tokens += " ".join([_FILLERS, *_TOPICS]).split()
    BertTokenizer({token: number for number, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = BertModel(BertConfig(vocab_size=len(tokens), num_hidden_layers=1, **sizes))
    model.save_pretrained(folder)


def check_tuning(backbone: Path, job: Job) -> Iterator[Check]:
    """A collective: label texts with tuning, and judge the tuned backbone on the unlabelled ones.

    One word in eight tells a text's class. With random weights, the other seven decide which
    texts are near each other, so only a backbone that has learnt passes.
    """
    random, truth = np.random.default_rng(0), np.arange(_ROWS) % len(_TOPICS)
    texts = [_text(_TOPICS[code], random) for code in truth]
    data = dataset_from_arrays(texts, np.where(np.arange(_ROWS) < _LABELS, truth, -1))
    settings = {"backbone": {"text": backbone, **TUNING}, "embed": {"name": "identity"}}
    result = label_rows(data, Config.from_dict({**settings, "effort": "fast"}), job)
    labels = job.ranks.concatenate(result.predictions.values)
    wrong = float(np.mean(labels[_LABELS:] != truth[_LABELS:]))
    yield "wrong labels", wrong, wrong <= MOST_WRONG

    (column,) = result.data.content
    frozen, tuned = (one[:] for one in result.data.vectors[column.name])
    before, after = (_wrong_neighbours(one[_LABELS:], truth[_LABELS:]) for one in (frozen, tuned))
    yield "wrong neighbours before tuning", before, before > 2 * MOST_WRONG
    yield "wrong neighbours after tuning", after, after <= MOST_WRONG

    on_cpu = backbone_of(result.data, column.name).load("cpu", False).embed(texts)[0]
    gap = float(np.linalg.norm(tuned - on_cpu, axis=1).mean())
    yield "tuned vectors against the CPU's", gap, gap <= MOST_DIFFERENCE


def _text(topic: str, random: np.random.Generator) -> str:
    words = [random.choice(topic.split()), *random.choice(_FILLERS.split(), 7)]
    return " ".join(random.permutation(words))


def _wrong_neighbours(vectors: np.ndarray, truth: np.ndarray) -> float:
    """Return the share of the rows whose nearest other row is of another class."""
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, -np.inf)
    return float(np.mean(truth[similarity.argmax(axis=1)] != truth))
