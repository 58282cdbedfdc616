"""What the modalities that a pretrained backbone embeds have in common."""

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backend.faults import on_first_rank
from mdrl_scale.config import Config
from mdrl_scale.config.backbone import BackboneSettings, Kind
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.footprint import check_embedding_memory
from mdrl_scale.data.content.modality import Modality
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle


class Pretrained(Modality):
    """A modality whose columns `data.NAME` names, and whose model `backbone.NAME` does."""

    name: Kind
    has_setting = tunable = True

    def check_settings(self, config: Config, job: Job) -> None:
        if self.named(config.data):
            self.find_backbone(config.backbone.for_classes(config.data.classes is not None), job)

    def restore(self, state: Bundle) -> BackboneSpec:
        return BackboneSpec(**state)

    def find_backbone(self, settings: BackboneSettings, job: Job) -> BackboneSpec:
        """A collective: locate the backbone, which only the first rank downloads."""
        return on_first_rank(lambda: BackboneSpec.find(self.name, settings), job.ranks)

    def admit(self, content: Content, spec: BackboneSpec, config: Config, job: Job) -> str:
        """A collective: refuse a column that would not fit in memory, or return its note."""
        check_embedding_memory(content, spec, config, job)
        return f"Read {content.name!r} as {self.name}s, with {spec.name}."
