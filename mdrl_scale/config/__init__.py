"""Typed settings, shared by the command, the estimator and cluster jobs."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from mdrl_scale.config.addresses import by_address
from mdrl_scale.config.backbone import BackboneSettings
from mdrl_scale.config.cluster import ClusterSettings
from mdrl_scale.config.data import DataSettings
from mdrl_scale.config.embed import EmbedSettings, TrainerSettings
from mdrl_scale.config.estimators import named_estimators
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.config.llm import LlmSettings
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.config.review import AcceptSettings, ReviewSettings
from mdrl_scale.config.schema import parse, setting
from mdrl_scale.config.serve import ServeSettings
from mdrl_scale.config.services import WandbSettings
from mdrl_scale.errors import InputError

__all__ = [
    "AcceptSettings",
    "BackboneSettings",
    "ClusterSettings",
    "Config",
    "DataSettings",
    "EmbedSettings",
    "GraphSettings",
    "LlmSettings",
    "PropagateSettings",
    "ReviewSettings",
    "ServeSettings",
    "TrainerSettings",
    "WandbSettings",
]

Task = Literal[
    "label",
    "predict",
    "suggest",
    "explain",
    "evaluate",
    "doctor",
    "fetch",
    "cluster",
    "serve",
    "answers",
]
Measure = Literal[
    "accuracy",
    "balanced_accuracy",
    "weighted_accuracy",
    "macro_f1",
    "auc",
    "micro_f1",
    "mean_average_precision",
    "r2",
]
# The measures of each target. The first is its default.
MEASURES: dict[str, tuple[Measure, ...]] = {
    "multiclass": ("accuracy", "balanced_accuracy", "weighted_accuracy", "macro_f1", "auc"),
    "multilabel": ("micro_f1", "macro_f1", "mean_average_precision"),
    "regression": ("r2",),
}


@dataclass(frozen=True)
class EvaluateSettings:
    labels_per_class: list[int] = setting(
        [1, 2, 5, 10, 20, 50], "Numbers of labels for each class to try.", least=1
    )
    draws: int = setting(5, "Random draws of the labels at each of those numbers.", least=1)


@dataclass(frozen=True)
class Config:
    """All the settings of a job. Each group is a dataclass of its own."""

    task: Task = setting("label", "The job to run.")
    output: str = setting("runs/latest", "The folder for results and stage files.")
    cache: str | None = setting(None, "The folder for stage files. Null is `stages` in `output`.")
    model: str | None = setting(
        None, "`predict`, `explain`, `serve`, `answers`: the output folder of an earlier run."
    )
    trust_code: bool = setting(
        False, "Let a stored model import the class of its own encoder, which runs code."
    )
    ids: list[str] | str | None = setting(None, "`explain`: the ids of the rows to explain.")
    seed: int = setting(0, "Seed of every random choice.", least=0, below=2**31)
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", "Where to compute. Auto takes a GPU if there is one."
    )
    effort: Literal["fast", "standard", "thorough"] = setting(
        "standard", "How many candidates and folds are tried for the settings left at `auto`."
    )
    rounds: int | None = setting(
        None, "Rounds of self-training. Null adds rounds while they help.", least=1
    )
    graph_rows: int | None = setting(
        None,
        "Random unlabelled rows in the graphs; a small network labels the rest. Null chooses.",
        least=1000,
    )
    class_shares: Literal["estimate", "labels"] | dict[str, float] = setting(
        "estimate",
        "Share of each class in all rows. `estimate` infers it, `labels` takes the shares among "
        "the labels, and a mapping states it.",
        above=0,
    )
    memory_gb: float | None = setting(
        None, "Memory that each process may use. Null asks the system.", above=0
    )
    export: bool = setting(False, "Also write the embedding and the graph, for other tools.")
    parts: bool = setting(
        False, "Write predictions and scores as folders of Parquet files, one from each rank."
    )
    data: DataSettings = field(default_factory=DataSettings)
    embed: EmbedSettings = field(default_factory=EmbedSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    graph: GraphSettings = field(default_factory=GraphSettings)
    propagate: PropagateSettings = field(default_factory=PropagateSettings)
    review: ReviewSettings = field(default_factory=ReviewSettings)
    evaluate: EvaluateSettings = field(default_factory=EvaluateSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    backbone: BackboneSettings = field(default_factory=BackboneSettings)
    accept: AcceptSettings = field(default_factory=AcceptSettings)
    objective: Literal["accuracy", "balanced"] | None = setting(
        None,
        "Choose labels so that every row counts equally (`accuracy`), or every class (`balanced`). "
        "Null is accuracy, or for `predict` the model's own.",
    )
    costs: dict[str, float] | None = setting(
        None,
        "The cost of missing a row of each class. One that is not named costs 1. "
        "Null is equal costs, or for `predict` the model's own.",
        above=0,
    )
    maximise: Measure | None = setting(
        None, "The estimate by which a sweep ranks trials. Null follows `objective` and `costs`."
    )
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    estimators: list[Any] | dict[str, Any] | str | None = setting(
        None,
        "Your own scikit-learn estimators, to join the blend. Each is an import path, or a "
        "mapping of `_target_` and parameters.",
    )
    llm: LlmSettings = field(default_factory=LlmSettings)
    serve: ServeSettings = field(default_factory=ServeSettings)

    def __post_init__(self) -> None:
        if named_estimators(self.estimators) and self.propagate.name != "auto":
            raise InputError(
                f"`estimators` join a blend, but propagate={self.propagate.name} runs one method "
                "alone. Leave out one of the two settings."
            )
        if self.task in ("predict", "explain", "serve", "answers") and self.model is None:
            raise InputError(f"task={self.task} needs model=FOLDER, the output of an earlier run.")
        if self.task == "predict" and self.data.path is None and self.data.edges:
            raise InputError(
                "task=predict reads the rows of data.path, and no edges. To label new nodes, add "
                "their edges to data.edges and run task=label again."
            )
        if self.task == "predict" and self.data.path is None:
            raise InputError("task=predict needs data.path=FILE, the rows to label.")
        if self.task == "explain" and self.ids is None:
            raise InputError("task=explain needs the rows to explain, such as ids=[17,42].")
        if self.task == "evaluate" and self.llm.url:
            raise InputError(
                "task=evaluate runs the job many times, and asks no LLM. Unset llm.url, with "
                "`llm.url=`."
            )
        if self.maximise not in (None, *(own := MEASURES[self.data.target])):
            raise InputError(
                f"data.target={self.data.target} has no measure {self.maximise}. Set maximise to "
                f"one of {', '.join(own)}."
            )
        if self.accept.tolerance and (self.data.target != "regression" or self.task == "predict"):
            raise InputError(
                "accept.tolerance is set when a model is made, with data.target=regression. Leave "
                "it out here."
            )

    @property
    def measure(self) -> Measure:
        """The measure that a sweep maximises."""
        if self.data.target != "multiclass":
            usual = "macro_f1" if self.objective == "balanced" else MEASURES[self.data.target][0]
            return self.maximise or usual
        if self.maximise or self.costs:
            return self.maximise or "weighted_accuracy"
        return "balanced_accuracy" if self.objective == "balanced" else "accuracy"

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Config":
        """Build the settings from nested plain values, which are checked, and from defaults."""
        return parse(cls, values)

    def to_key(self) -> dict[str, Any]:
        """Return the settings by which a rerun finds its unfinished study or W&B run.

        Those that are left out may differ between the two.
        """
        settings = self.to_dict()
        del settings["trust_code"], settings["parts"], settings["trainer"]["heartbeat_seconds"]
        del settings["maximise"], settings["review"]["audit"]
        if not self.estimators:
            del settings["estimators"]
        del settings["llm"]
        if self.llm.url:  # a server may be elsewhere after a requeue
            settings["llm"] = [self.llm.model, self.llm.budget, self.llm.instructions]
        del settings["serve"], settings["data"]["keep"]
        del settings["review"]["new_rows"], settings["review"]["label_studio"]
        if self.review.remember:
            del settings["review"]["remember"]
        for name in ("classes", "weak"):
            if settings["data"][name] is None:
                del settings["data"][name]
        return settings

    def to_stored(self) -> dict[str, Any]:
        """Return the settings that a model keeps. It has no estimator, and asks no LLM."""
        settings = dataclasses.replace(self, estimators=None).to_dict()
        del settings["llm"], settings["serve"]
        return settings

    def to_dict(self) -> dict[str, Any]:
        return by_address(dataclasses.asdict(self))
