"""From the settings to a data set with all its features."""

from mdrl_scale.config import Config
from mdrl_scale.config.backbone import KINDS
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.embed import embed_content, find_backbone
from mdrl_scale.load import load_dataset
from mdrl_scale.runtime.job import Job


def read_data(config: Config, job: Job, need_labels: bool = True) -> Dataset:
    """A collective. A backbone that cannot be had is refused before a large table is read."""
    for kind in KINDS:
        # The default for texts depends on their language.
        known = kind == "image" or config.backbone.text is not None
        if config.data.path and getattr(config.data, kind) and known:
            find_backbone(kind, config.backbone, job)
    with job.clock.measure("read"):
        data = load_dataset(config.data, job, need_labels=need_labels)
    return embed_content(data, config, job)
