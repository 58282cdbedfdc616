"""Measure the memory that this process holds, and refuse work that needs more than it may use."""

from collections.abc import Mapping

from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.limits import memory_limit

Parts = dict[str, float]  # bytes, by what takes them

LIBRARY_BYTES = 0.67e9  # the interpreter and the libraries that every job imports
NETWORK_BYTES = 0.2e9  # Lightning and transformers, and what they import
_BYTES_AT_START = 0.3e9  # what the first libraries have allocated when the data is read
_OTHERWISE = {
    "memory": "If there is more memory, say so with memory_gb.",
    "GPU memory": "Or use device=cpu.",
}


def loaded_bytes() -> float:
    """Return what this process holds beside its libraries: the data, and all of the caller's.

    Mapped files do not count, as the system takes their pages back when it needs them.
    """
    import psutil

    memory = psutil.Process().memory_info()
    return max(memory.rss - getattr(memory, "shared", 0) - _BYTES_AT_START, 0)


def allowed_bytes(config: Config, job: Job) -> float:
    """Return `memory_gb`, or else this process's share of its node's memory."""
    on_node = max(1, job.ranks.size // config.trainer.num_nodes)
    return config.memory_gb * 1e9 if config.memory_gb else memory_limit() / on_node


def refuse_over(
    allowed: float,
    parts: Parts,
    remedies: Mapping[str, str],
    work: str,
    job: Job,
    kind: str = "memory",
) -> None:
    """A collective: raise if any rank's parts exceed `allowed`, with the largest one's remedy."""
    if not job.ranks.any(sum(parts.values()) > allowed):
        return
    parts = max(job.ranks.gather(parts), key=lambda own: sum(own.values()))
    fixed = sum(size for part, size in parts.items() if part not in remedies)
    if fixed > allowed:
        advice = f"No setting brings that under {fixed / 1e9:.1f} GB: try a larger machine"
    else:
        largest = max(parts.keys() & remedies.keys(), key=parts.__getitem__)
        advice = f"The {largest} can shrink most: try {remedies[largest]}"
    raise InputError(
        f"{work} needs about {sum(parts.values()) / 1e9:.1f} GB of {kind} in a process that may "
        f"use {allowed / 1e9:.1f} GB. {advice}. {_OTHERWISE[kind]}"
    )
