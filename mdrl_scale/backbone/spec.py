"""All that a model stores of a backbone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mdrl_scale.backbone.hub import locate
from mdrl_scale.backbone.towers import has_text_tower
from mdrl_scale.config.backbone import DEFAULTS, BackboneSettings, Kind
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle, content_key, file_key

if TYPE_CHECKING:
    from mdrl_scale.backbone.base import Backbone

# Between unit vectors. Another device or image library moves one by less, a lost setting by more.
_SAME = 0.05


@dataclass(frozen=True, eq=False)
class BackboneSpec:
    """Names a backbone and its weights, without loading it."""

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
        """Locate or download the backbone that `settings` names. NAME@REVISION pins it."""
        name, revision = getattr(settings, kind) or DEFAULTS[kind], ""
        if not Path(name).expanduser().is_dir():
            name, _, revision = name.partition("@")
        folder, commit = locate(name, revision or None, kind, refresh)
        size = settings.image_size if kind == "image" else None
        return cls(kind, name if commit else str(folder), commit, _checksum(folder), size)

    def moved(self, settings: BackboneSettings) -> "BackboneSpec":
        """Return the same weights from the place that `settings` names, if it names one."""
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
        """A hash of all that a vector depends on."""
        settings = sorted(map(file_key, self.folder.rglob("*config.json")))
        parts = self.kind, self.checksum, settings, self.image_size, self.tuned
        return content_key(*parts, *([self.reading] if self.reading else []))

    @property
    def versions(self) -> list["BackboneSpec"]:
        """The frozen backbone, and then the tuned one if there is one. Each gives a vector."""
        return [self] if self.tuned is None else [replace(self, tuned=None), self]

    @cached_property
    def has_trunk(self) -> bool:
        """Whether tuning leaves the lower half of its layers, which its versions then share."""
        from mdrl_scale.backbone.bert_files import BertFiles

        if self.kind != "text" or is_of_format_2(self.reading):
            return False
        files = BertFiles.of(self.folder)
        return files is not None and files.layers > 1

    @cached_property
    def has_text_tower(self) -> bool:
        """Whether it is an image backbone that also reads text.

        A folder that was saved with no tokenizer does not. A copy from the hub can be completed.
        """
        has_tokenizer = bool(self.revision) or (self.folder / "tokenizer_config.json").exists()
        return self.kind == "image" and has_tokenizer and has_text_tower(self.folder)

    def phrase_vectors(self, phrases: Sequence[str], device: str) -> np.ndarray:
        """Return the vectors of short texts, where it `has_text_tower`."""
        from mdrl_scale.backbone.load import Unusable, run_text_tower

        folder = self.folder
        try:
            return run_text_tower(folder, phrases, device)
        except Unusable as flaw:
            raise self._refusal("the names of classes", flaw) from None

    def with_probe(self, probe: np.ndarray) -> "BackboneSpec":
        return replace(self, probe=probe)

    def load(self, device: str, mixed_precision: bool = True) -> "Backbone":
        """Return a fresh copy of the backbone, which the caller may train."""
        return self._tuned(self._pretrained(device, mixed_precision))

    def load_versions(self, device: str, mixed_precision: bool = True) -> "Backbone":
        """Return a backbone whose `embed` gives the vectors of all `versions`, side by side.

        Each cell is read once, and a plain BERT's frozen lower layers run once.
        """
        backbone = self._pretrained(device, mixed_precision)
        if self.tuned is not None:
            backbone.keep_frozen(self.tuned)
        return self._tuned(backbone)

    def _pretrained(self, device: str, mixed_precision: bool) -> "Backbone":
        from mdrl_scale.backbone.load import Unusable, load_pretrained

        folder, setting, fetch = self.folder, f"backbone.{self.kind}", self._fetch_command
        is_new = self.probe is None
        try:
            backbone = load_pretrained(
                self.kind, folder, device, self.image_size, self.reading, is_new
            )
        except Unusable as flaw:
            raise self._refusal(f"{self.kind}s", flaw) from None
        if self.probe is not None and not probes_agree(backbone.probe, self.probe):
            way_out = f"Complete its files with `{fetch}`, or name" if self.revision else "Name"
            raise InputError(
                f"{self.name} no longer gives the vectors that the model was made with, though its "
                "weights are the same. Its other files, or the release of transformers, have "
                f"changed. {way_out} a whole copy with {setting}=FOLDER, or label the rows again "
                "in a new output folder."
            )
        if rounding(self.reading, device, mixed_precision):
            backbone.use_fast_types()
        return backbone

    @property
    def _fetch_command(self) -> str:
        return f"mdrl-scale task=fetch backbone.{self.kind}={self.name}@{self.revision}"

    def _refusal(self, work: str, flaw: Exception) -> InputError:
        may_mend = bool(self.revision and flaw.__cause__)
        again = f", or fetch it again: {self._fetch_command}" * may_mend
        return InputError(
            f"backbone.{self.kind}: {self.name} cannot be used on {work} ({flaw}). Name another "
            f"model{again}."
        )

    def _tuned(self, backbone: "Backbone") -> "Backbone":
        if not backbone.take_weights(self.tuned or {}):
            raise InputError(
                f"The tuned weights do not fit {self.name} as this release of transformers builds "
                "it. Install the release that tuned them, or label the rows again."
            )
        return backbone

    def state(self) -> Bundle:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __reduce__(self) -> tuple[type, tuple]:
        return BackboneSpec, tuple(self.state().values())  # the folder is this machine's


def is_of_format_2(reading: Bundle) -> bool:
    """Return whether a backbone serves a model or a run of format 2 or older, and so as it did."""
    return not reading or "format_2" in reading


def rounding(reading: Bundle, device: str, mixed_precision: bool) -> bool | str:
    """Return what the key of some vectors holds of their precision, which is False for float32.

    It does not name the type, so that a job can go on with another CPU or another GPU.
    """
    if device == "cpu" and mixed_precision:
        return not is_of_format_2(reading) and device
    return mixed_precision


def probes_agree(one: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two loads of a backbone give the same vectors, as far as rounding allows."""
    return one.shape == other.shape and np.linalg.norm(one - other, axis=1).max() < _SAME


def _checksum(folder: Path) -> str:
    return content_key(sorted(map(file_key, folder.rglob("*.safetensors"))))
