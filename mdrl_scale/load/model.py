"""Open the stored model that the settings name."""

from dataclasses import replace

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.config import Config
from mdrl_scale.config.addresses import by_address, is_address
from mdrl_scale.load.addresses import fix_versions
from mdrl_scale.model import Model
from mdrl_scale.remote.blocks import changed
from mdrl_scale.remote.downloads import local_model
from mdrl_scale.runtime.job import Job


def load_model(config: Config, job: Job) -> Model:
    """A collective: open the model, with the decision that the settings ask for."""

    def warn(message: str, advice: str) -> None:
        job.warn(by_address(message), advice)
        job.ranks.barrier()  # only the first rank prints, and none may import before it has

    with local_model(str(config.model)) as folder:
        model = Model.load(folder, config.trust_code, warn)
    if is_address(config.model) and len(set(job.ranks.gather(model.about.get("run_key")))) > 1:
        raise changed(str(config.model))
    fix_versions(config.data, job.ranks)
    model = model.deciding(config.objective, config.costs, config.accept.precision)

    def ready() -> Model:
        moved = model.with_backbones(config.backbone)
        featuriser = moved.featuriser.ready(job.device, config.trainer.mixed_precision)
        return replace(moved, featuriser=featuriser)

    gather_or_raise(lambda: job.ranks.first and bool(ready()), job.ranks)  # it alone downloads
    return ready()
