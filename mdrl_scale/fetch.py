"""`task=fetch`: download backbones where there is a network, for jobs that will have none."""

from dataclasses import replace

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.hub import locate
from mdrl_scale.config import Config
from mdrl_scale.config.backbone import KINDS, MULTILINGUAL
from mdrl_scale.remote.downloads import local_model


def fetch(config: Config) -> int:
    """Download the backbones of `model`, or those that the settings imply, or the defaults."""
    if config.model is not None:
        specs = _of_model(config)
        for spec in specs:
            locate(spec.name, spec.revision, spec.kind, refresh=True)
    else:
        named = [k for k in KINDS if getattr(config.backbone, k) or getattr(config.data, k)]
        settings = config.backbone.for_classes(config.data.classes is not None)
        specs = [BackboneSpec.find(kind, settings, refresh=True) for kind in named or KINDS]
        if "text" in (named or KINDS) and config.backbone.text is None:  # the texts will choose
            other = replace(config.backbone, text=MULTILINGUAL)
            specs.append(BackboneSpec.find("text", other, refresh=True))
    for spec in specs:
        print(f"backbone.{spec.kind}: {spec.name} is in {spec.folder}")
    if not specs:
        print(f"{config.model} uses no backbone.")
    return 0


def _of_model(config: Config) -> list[BackboneSpec]:
    from mdrl_scale.model import Model

    with local_model(str(config.model)) as folder:
        model = Model.load(folder, config.trust_code)
    return [one for one in model.featuriser.embedders.values() if isinstance(one, BackboneSpec)]
