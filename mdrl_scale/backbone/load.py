"""Build a backbone from its files, quietly, and say what is wrong if that fails."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch

from mdrl_scale.backbone.base import Backbone
from mdrl_scale.backbone.bert import BertBackbone
from mdrl_scale.backbone.bert_files import BertFiles
from mdrl_scale.backbone.towers import text_features
from mdrl_scale.config.backbone import Kind
from mdrl_scale.store import Bundle

_REUSED_BYTES = 31 << 20


class Unusable(Exception):
    """Says why a model cannot serve as a backbone. It has a cause if the model did not load."""


def load_pretrained(
    kind: Kind, folder: Path, device: str, image_size: int | None, reading: Bundle, is_new: bool
) -> Backbone:
    """Return the backbone in a folder. A new one is also checked for random vectors."""
    # Once glibc has freed a block of this size, it reuses smaller ones. Until then it maps each
    # activation afresh, and the page faults take a quarter of the time.
    np.empty(_REUSED_BYTES, np.uint8)
    plain = BertFiles.of(folder) if kind == "text" else None

    def construct() -> Backbone:
        if plain:
            return BertBackbone(plain, device, reading)
        if kind == "text":
            from mdrl_scale.backbone.sentence import SentenceBackbone

            return SentenceBackbone(folder, device, reading)
        from mdrl_scale.backbone.image import ImageBackbone

        return ImageBackbone(folder, device, image_size, reading)

    def build(seed: int) -> tuple[Backbone, bool]:
        """Return the backbone, and whether any of its weights were drawn at random."""
        with torch.random.fork_rng([]):  # they must be the same on every rank
            state = torch.default_generator.manual_seed(seed).get_state()
            backbone = construct()
            has_drawn = not torch.equal(state, torch.get_rng_state())
            backbone.probe = backbone.probed()
        return backbone, has_drawn

    with _explained(), nullcontext() if plain else _quiet():
        backbone, has_drawn = build(seed=0)
        flaw = _flaw(backbone, is_new)
        # A layer that the files lack may be one that the vectors do not pass through.
        if has_drawn and is_new and not flaw:
            redrawn = build(seed=1)[0]
            if not np.allclose(backbone.probe, redrawn.probe, atol=1e-5):
                flaw = "its files lack the weights of some layers, so its vectors are random"
    if flaw:
        raise Unusable(flaw)
    return backbone


def run_text_tower(folder: Path, phrases: Sequence[str], device: str) -> np.ndarray:
    """Return the vectors of phrases, by the text tower of the image backbone in a folder."""
    with _explained(), _quiet(), torch.random.fork_rng([]):
        return text_features(folder, phrases, device)


@contextmanager
def _explained() -> Iterator[None]:
    """Turn whatever a library raises into a short reason."""
    try:
        yield
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise Unusable("it needs code of its own, which is never run") from error
        raise Unusable(" ".join(str(error).split())[:200]) from error


def _flaw(backbone: Backbone, is_new: bool) -> str | None:
    """Return why its vectors cannot stand for their cells, if they cannot."""
    vectors = backbone.probe
    if vectors.ndim != 2:
        shape = " × ".join(map(str, vectors.shape[1:]))
        return f"it gives an array of {shape} numbers for each, where a vector is needed"
    if not np.isfinite(vectors).all():
        return "its vectors are not finite"
    if np.array_equal(vectors[0], vectors[1]):
        return "it gives them all the same vector"
    if is_new and not np.allclose(vectors, backbone.probed(), atol=1e-5):
        return "its vectors are random: they change from one pass to the next"
    return None


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back progress bars, and reports on layers that embedding does not use."""
    from transformers.utils import logging as bars

    with ExitStack() as undo:
        if bars.is_progress_bar_enabled():
            bars.disable_progress_bar()
            undo.callback(bars.enable_progress_bar)
        for logger in map(logging.getLogger, ("transformers", "sentence_transformers")):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
