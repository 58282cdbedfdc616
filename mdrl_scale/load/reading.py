"""Load the data that the settings name, and embed its content."""

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.data.content.modality import MODALITIES
from mdrl_scale.load import load_dataset
from mdrl_scale.runtime.job import Job


def read_data(config: Config, job: Job, need_labels: bool = True) -> Dataset:
    """A collective: read and embed the rows. A missing backbone is refused before the reading."""
    if config.data.path:
        for modality in MODALITIES.values():
            modality.check_settings(config, job)
    with job.clock.measure("read"):
        data = load_dataset(config.data, job, need_labels=need_labels)
    return embed_content(data, config, job)
