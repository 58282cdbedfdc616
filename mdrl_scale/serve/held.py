"""The run that a server holds."""

from dataclasses import dataclass, field
from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.config.addresses import is_address
from mdrl_scale.load.model import load_model
from mdrl_scale.model import Model
from mdrl_scale.runtime.job import Job
from mdrl_scale.serve.predicting import Predicting


@dataclass
class HeldRun:
    """The served model, and the run folder that it came from."""

    config: Config  # the server's own settings, and not the run's
    job: Job
    folder: Path | None  # None if `model` is an address, or a model with no run around it
    predicting: Predicting = field(init=False)

    def __post_init__(self) -> None:
        self.reload()

    @property
    def model(self) -> Model:
        return self.predicting.model

    def reload(self) -> None:
        """Open the folder's model again. Until it is warmed up, the old one is served."""
        model = load_model(self.config, self.job)
        self.predicting = Predicting.warmed(model, self.config.data, self.job)


def run_folder(model: str) -> Path | None:
    """Return the run folder that the `model` setting names, or whose `model` folder it names."""
    if is_address(model):
        return None
    named = Path(model).expanduser().absolute()
    if (named / "model").is_dir():
        return named
    is_in_run = named.name == "model" and (named.parent / "metrics.json").is_file()
    return named.parent if is_in_run else None
