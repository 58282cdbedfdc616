"""Build a backbone from its files, quietly, and say what is wrong if that fails."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from mdrl_scale.backbone.base import Backbone
from mdrl_scale.backbone.image import ImageBackbone
from mdrl_scale.backbone.spec import BackboneSpec
from mdrl_scale.backbone.text import TextBackbone
from mdrl_scale.errors import InputError


def load_backbone(spec: BackboneSpec, device: str, mixed_precision: bool) -> Backbone:
    folder, setting = spec.folder, f"backbone.{spec.kind}"
    try:
        # Layers that the files lack are drawn at random, and must be the same on every rank.
        with _quiet(), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            if spec.kind == "text":
                backbone: Backbone = TextBackbone(folder, device)
            else:
                backbone = ImageBackbone(folder, device, spec.image_size, spec.reading)
            assert backbone.width  # runs it once
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run"
        again = f", or fetch it again: mdrl-scale task=fetch {setting}={spec.name}"
        raise InputError(
            f"{setting}: {spec.name} cannot be used on {spec.kind}s ({cause}). Name another "
            f"model{again * bool(spec.revision)}."
        ) from None
    tuned = {name: torch.tensor(value) for name, value in (spec.tuned or {}).items()}
    if backbone.load_state_dict(tuned, strict=False).unexpected_keys:
        raise InputError(
            f"The tuned weights do not fit {spec.name} as this release of transformers builds it. "
            "Install the release that tuned them, or label the rows again."
        )
    backbone.mixed = device == "cuda" and mixed_precision and torch.cuda.is_bf16_supported(False)
    return backbone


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
