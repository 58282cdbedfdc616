"""Build a backbone from its files, quietly, and say what is wrong if that fails."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import torch

from mdrl_scale.backbone.base import Backbone
from mdrl_scale.backbone.image import ImageBackbone
from mdrl_scale.backbone.spec import BackboneSpec, probes_agree
from mdrl_scale.backbone.text import TextBackbone
from mdrl_scale.backend.precision import has_bfloat16
from mdrl_scale.errors import InputError


def load_backbone(spec: BackboneSpec, device: str, mixed_precision: bool) -> Backbone:
    folder, setting = spec.folder, f"backbone.{spec.kind}"
    fetch = f"mdrl-scale task=fetch {setting}={spec.name}@{spec.revision}"
    try:
        with _quiet():
            backbone, has_drawn = _built(spec, folder, device, seed=0)
            flaw = _flaw(backbone, spec.probe is None)
            # A layer that the files lack may be one that the vectors do not pass through.
            if has_drawn and spec.probe is None and not flaw:
                redrawn = _built(spec, folder, device, seed=1)[0]
                if not np.allclose(backbone.probe, redrawn.probe, atol=1e-5):
                    flaw = "its files lack the weights of some layers, so its vectors are random"
    except Exception as error:
        flaw = " ".join(str(error).split())[:200]
        if "trust_remote_code" in str(error):
            flaw = "it needs code of its own, which is never run"
        again = f", or fetch it again: {fetch}" * bool(spec.revision)
    else:
        again = ""
    if flaw:
        raise InputError(
            f"{setting}: {spec.name} cannot be used on {spec.kind}s ({flaw}). Name another "
            f"model{again}."
        )
    if spec.probe is not None and not probes_agree(backbone.probe, spec.probe):
        way_out = f"Complete its files with `{fetch}`, or name" if spec.revision else "Name"
        raise InputError(
            f"{spec.name} no longer gives the vectors that the model was made with, though its "
            "weights are the same. Its other files, or the release of transformers, have changed. "
            f"{way_out} a whole copy with {setting}=FOLDER, or label the rows again in a new "
            "output folder."
        )
    tuned = {name: torch.tensor(value) for name, value in (spec.tuned or {}).items()}
    if backbone.load_state_dict(tuned, strict=False).unexpected_keys:
        raise InputError(
            f"The tuned weights do not fit {spec.name} as this release of transformers builds it. "
            "Install the release that tuned them, or label the rows again."
        )
    backbone.mixed = mixed_precision and has_bfloat16(device)
    return backbone


def _built(spec: BackboneSpec, folder: Path, device: str, seed: int) -> tuple[Backbone, bool]:
    """Return the pretrained backbone, and whether any of its weights were drawn at random."""
    with torch.random.fork_rng([]):  # they must be the same on every rank
        state = torch.default_generator.manual_seed(seed).get_state()
        if spec.kind == "text":
            backbone: Backbone = TextBackbone(folder, device, spec.reading)
        else:
            backbone = ImageBackbone(folder, device, spec.image_size, spec.reading)
        has_drawn = not torch.equal(state, torch.get_rng_state())
        backbone.probe = backbone.probed()
    return backbone, has_drawn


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
