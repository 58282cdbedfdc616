"""Which backbone it is: all that a model stores of one."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mdrl_scale.backbone.hub import locate
from mdrl_scale.config.backbone import DEFAULTS, BackboneSettings, Kind
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle, content_key, file_key

if TYPE_CHECKING:
    from mdrl_scale.backbone.base import Backbone

# Between unit vectors. Another device or image library moves one by less, a lost setting by more.
_SAME = 0.05


@dataclass(frozen=True, eq=False)
class BackboneSpec:
    kind: Kind
    name: str  # on the hub, or an absolute folder
    revision: str | None  # the hub's commit
    checksum: str  # of the pretrained weights
    image_size: int | None = None
    tuned: dict[str, np.ndarray] | None = field(default=None, repr=False)  # the changed weights
    # How a column's cells are prepared for the model. It is empty in a model of format 2 or older.
    reading: Bundle = field(default_factory=dict)
    probe: np.ndarray | None = field(default=None, repr=False)  # `Backbone.probe`, when it was used

    @classmethod
    def find(cls, kind: Kind, settings: BackboneSettings, refresh: bool = False) -> "BackboneSpec":
        """Downloads it if need be. NAME@REVISION pins a model of the hub."""
        name, revision = getattr(settings, kind) or DEFAULTS[kind], ""
        if not Path(name).expanduser().is_dir():
            name, _, revision = name.partition("@")
        folder, commit = locate(name, revision or None, kind, refresh)
        size = settings.image_size if kind == "image" else None
        return cls(kind, name if commit else str(folder), commit, _checksum(folder), size)

    def moved(self, settings: BackboneSettings) -> "BackboneSpec":
        """The same weights from the place that `settings` names, if it names one."""
        if getattr(settings, self.kind) is None:
            return self
        found = self.find(self.kind, settings)
        return replace(self, name=found.name, revision=found.revision)

    @cached_property
    def folder(self) -> Path:
        folder, _ = locate(self.name, self.revision, self.kind)
        if _checksum(folder) != self.checksum:
            raise InputError(
                f"{self.name} has other weights than the model was made with. Name a copy of the "
                f"first ones with backbone.{self.kind}=FOLDER, or label the rows again."
            )
        return folder

    @cached_property
    def key(self) -> str:
        """Of all that a vector depends on."""
        settings = sorted(map(file_key, self.folder.rglob("*config.json")))
        parts = self.kind, self.checksum, settings, self.image_size, self.tuned
        return content_key(*parts, *([self.reading] if self.reading else []))

    def load(self, device: str, mixed_precision: bool = True) -> "Backbone":
        """A fresh copy, which the caller may train."""
        from mdrl_scale.backbone.load import load_backbone

        return load_backbone(self, device, mixed_precision)

    def state(self) -> Bundle:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __reduce__(self) -> tuple[type, tuple]:
        return BackboneSpec, tuple(self.state().values())  # the folder is this machine's


def probes_agree(one: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two loads of a backbone give the same vectors, as far as rounding allows."""
    return one.shape == other.shape and np.linalg.norm(one - other, axis=1).max() < _SAME


def _checksum(folder: Path) -> str:
    return content_key(sorted(map(file_key, folder.rglob("*.safetensors"))))
