"""Open the stored model that the settings name."""

from dataclasses import replace
from pathlib import Path

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.config import Config
from mdrl_scale.model import Model
from mdrl_scale.runtime.job import Job


def load_model(config: Config, job: Job) -> Model:
    """A collective: open the model, with the decision that the settings ask for."""

    def warn(message: str, advice: str) -> None:
        job.warn(message, advice)
        job.ranks.barrier()  # only the first rank prints, and none may import before it has

    model = Model.load(Path(str(config.model)).expanduser(), config.trust_code, warn)
    model = model.deciding(config.objective, config.costs, config.accept.precision)

    def ready() -> Model:
        moved = model.with_backbones(config.backbone)
        featuriser = moved.featuriser.ready(job.device, config.trainer.mixed_precision)
        return replace(moved, featuriser=featuriser)

    gather_or_raise(lambda: job.ranks.first and bool(ready()), job.ranks)  # it alone downloads
    return ready()
