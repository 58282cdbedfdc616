"""Load the data that the settings name, and embed its content."""

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.data.content.modality import MODALITIES
from mdrl_scale.load import load_dataset
from mdrl_scale.load.remembered import Memory
from mdrl_scale.runtime.job import Job


def read_data(
    config: Config, job: Job, need_labels: bool = True, memory: Memory | None = None
) -> Dataset:
    """A collective: read and embed all rows."""
    return embed_content(read_rows(config, job, need_labels, memory), config, job)


def read_rows(
    config: Config, job: Job, need_labels: bool = True, memory: Memory | None = None
) -> Dataset:
    """A collective: read the rows, but embed none. A missing backbone is refused first."""
    if config.data.path:
        for modality in MODALITIES.values():
            modality.check_settings(config, job)
    with job.clock.measure("read"):
        return load_dataset(
            config.data, job, need_labels=need_labels, has_llm=bool(config.llm.url), memory=memory
        )
