"""A fitted model: labels new rows with no retraining and no graph."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdrl_scale.data import Featuriser, load_featuriser
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.embed.space import Space
from mdrl_scale.errors import InputError
from mdrl_scale.model.novelty import Novelty
from mdrl_scale.model.voices import Reference, Voice, load_voice
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.blend import Blend
from mdrl_scale.select.shares import reweigh
from mdrl_scale.store import Bundle, load_bundle, save_bundle

_FILE_BROWSER_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Examples:
    """The labelled rows in the main space, to show what lies behind a prediction."""

    reference: Reference
    codes: np.ndarray
    ids: list[str]


@dataclass(frozen=True)
class Model:
    encoding: Featuriser
    classes: np.ndarray
    space: Space  # the main one
    voices: list[Voice]
    blend: Blend
    share_ratio: np.ndarray
    novelty: Novelty
    examples: Examples
    about: Bundle  # the run's settings and its estimate

    def probabilities(self, features: Rows, job: Job) -> np.ndarray:
        sums = (sum(voice(block, job) for voice in self.voices) for block in self._blocks(features))
        return np.vstack([reweigh(self.blend.from_sum(one), self.share_ratio) for one in sums])  # type: ignore[arg-type]

    def transform(self, features: Rows, job: Job) -> np.ndarray:
        return np.vstack([self.space.transform(b, job.device) for b in self._blocks(features)])

    def is_far(self, features: Rows, job: Job) -> np.ndarray:
        return np.concatenate([self.novelty.is_far(b, job) for b in self._blocks(features)])

    def save(self, folder: Path) -> None:
        check_replaceable(folder)
        save_bundle(
            folder,
            {
                "encoding": self.encoding.state(),
                "classes": self.classes.tolist() if self.classes.dtype == object else self.classes,
                "space": self.space.state(),
                "voices": [voice.state() for voice in self.voices],
                "blend": dict(vars(self.blend)),
                "share_ratio": self.share_ratio,
                "novelty": self.novelty.state(),
                "examples": {**vars(self.examples), "reference": self.examples.reference.points},
                "about": self.about,
            },
        )

    @classmethod
    def load(cls, folder: Path) -> "Model":
        """From a model folder, or the run folder that holds one."""
        state = load_bundle(find_model(folder))
        if "voices" not in state:
            raise InputError(f"{folder} is not a model. Name the output folder of an earlier run.")
        classes, examples = state["classes"], state["examples"]
        return cls(
            load_featuriser(state["encoding"]),
            np.array(classes, object) if isinstance(classes, list) else classes,
            Space.from_state(state["space"]),
            [load_voice(voice) for voice in state["voices"]],
            Blend(**state["blend"]),
            state["share_ratio"],
            Novelty.from_state(state["novelty"]),
            Examples(Reference(examples["reference"]), examples["codes"], examples["ids"]),
            state["about"],
        )

    def _blocks(self, features: Rows) -> Iterator[np.ndarray]:
        width = max(features.shape[1], 4 * len(self.classes), 128)
        return (features[span] for span in blocks(slice(0, features.shape[0]), width))


def find_model(folder: Path) -> Path:
    for place in (folder / "model", folder):
        if (place / "index.json").is_file():
            return place
    raise InputError(f"There is no model in {folder}. Name the output folder of a finished run.")


def check_replaceable(folder: Path) -> None:
    """Saving replaces the whole folder, so it may hold an earlier model and nothing else."""
    names = {file.name for file in folder.iterdir()} if folder.is_dir() else set()
    index = ""
    if "index.json" in names:
        index = (folder / "index.json").read_text(encoding="utf-8", errors="replace")
    ours = {"index.json", *re.findall(r'"([^"]+\.npy)"', index)} if '"format":' in index else set()
    others = sorted(names - ours - _FILE_BROWSER_LITTER)
    if others or folder.is_file():
        example = f", such as {others[0]}" if others else ""
        raise InputError(f"{folder} holds other files{example}. Move them, or name another folder.")
