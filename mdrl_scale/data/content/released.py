"""Recognise a run folder of the release that stored format 2, so that it goes on as it began."""

from dataclasses import replace
from itertools import islice

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.spec import rounding
from mdrl_scale.data.content.embedder import Embedder
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key


def as_begun(embedder: Embedder, mixed_precision: bool, job: Job) -> Embedder:
    """A collective: mark a backbone `is_of_format_2` if that release left vectors in the cache."""
    if not isinstance(embedder, BackboneSpec) or job.cache is None:
        return embedder
    bare = replace(embedder, reading={})
    key = content_key(bare.key, rounding({}, job.device, mixed_precision))
    if not job.ranks.agreed((job.cache / f"backbone-{key}").exists()):
        return embedder
    return replace(embedder, reading=embedder.reading | {"format_2": True})


def has_released_vectors(job: Job) -> bool:
    """A collective: return whether the cache holds vectors of that release, which have no probe."""
    folders = job.cache.glob("backbone-*") if job.cache and job.ranks.first else ()
    blocks = (block for folder in folders for block in islice(folder.glob("*/index.json"), 1))
    return job.ranks.agreed(any(not (one.parent / "probe.npy").exists() for one in blocks))
