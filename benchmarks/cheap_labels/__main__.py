"""The whole command on raw rows, from class names, weak labels or a mock LLM, beside its peers.

python -m benchmarks.cheap_labels FOLDER [--studies names llm] [--sets banking77] [--cache FOLDER]

FOLDER holds eurosat.tar, with a subfolder for each class, and NAME.parquet for each other set, with
the columns `text` and `truth`. Its further columns are weak labels. Any KEY=VALUE goes to the
command. Accuracy is in %, on the rows with no true label. The same rows are embedded only once, so
only the first run on them counts those seconds.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cheap_labels import peers
from benchmarks.cheap_labels.product import Figures, Project
from benchmarks.cheap_labels.sets import FIRST_ROWS, Rows, load
from benchmarks.mock_llm import mock_llm
from mdrl_scale.config.backbone import DEFAULTS, IMAGE_AND_TEXT

Lines = Iterator[tuple[str, Figures]]  # each way of labelling, with its figures
_LABELS, _PASSES, _CALLS = 100, 4, 400
_COLUMNS = {"rows": 0, "true labels": 0, "accuracy": 1, "estimate": 1, "from": 1, "to": 1}
_COLUMNS |= {"holds": 2, "accepted": 1, "their precision": 1, "CPU s": 0, "wall s": 0}  # decimals


@dataclass(frozen=True)
class Task:
    rows: Rows
    seed: int
    work: Path
    arguments: argparse.Namespace

    @property
    def without_weak(self) -> Rows:
        return replace(self.rows, weak=self.rows.weak[[]])

    @property
    def backbone(self) -> tuple[str, Path]:
        """The model that the command uses, for the peers, and where they keep its vectors."""
        given, kind = dict(one.split("=", 1) for one in self.arguments.settings), self.rows.kind
        default = IMAGE_AND_TEXT if kind == "image" else DEFAULTS[kind]
        return given.get(f"backbone.{kind}", default), self.arguments.cache

    def project(self, rows: Rows, *settings: str, listed: bool = False) -> Project:
        settings = f"seed={self.seed}", *settings, *self.arguments.settings
        folder = Path(tempfile.mkdtemp(dir=self.work))
        return Project(rows, folder, self.arguments.cache, settings, listed)

    def projects(
        self, rows: Rows, *settings: str, listed: bool = False
    ) -> Iterator[tuple[str, Project]]:
        """Yield the command's project, and with --random-source one that has such a source too."""
        yield "default", self.project(rows, *settings, listed=listed)
        if self.arguments.random_source:
            noisy = rows.with_random_source(self.seed)
            yield "with a random source", self.project(noisy, *settings, listed=listed)

    def peer(self, predict: Callable[[], np.ndarray], labelled: Sequence[int] = ()) -> Figures:
        cpu, wall = time.process_time(), time.perf_counter()
        right = np.delete(predict() == self.rows.truth, np.array(labelled, int))
        seconds = {"CPU s": time.process_time() - cpu, "wall s": time.perf_counter() - wall}
        return {"accuracy": 100 * right.mean(), **seconds}


def names(task: Task) -> Lines:
    """Only the names of the classes, or for EuroSAT a sentence on each."""
    for way, project in task.projects(task.without_weak, listed=True):
        yield way, project.run()
    yield "nearest name", task.peer(partial(peers.nearest_name, task.rows, *task.backbone))


def answers(task: Task) -> Lines:
    """The names, and then four passes of 100 answers to the review."""
    for way, project in task.projects(task.without_weak, listed=True):
        yield f"{way}, pass 0", project.run()
        for number in range(1, _PASSES + 1):
            project.answer(_LABELS)
            yield f"{way}, pass {number}", project.run()


def weak(task: Task) -> Lines:
    """Weak labels, and 100 true ones on random rows."""
    chosen = np.random.default_rng(task.seed).choice(len(task.rows), _LABELS, replace=False)
    alone = "true labels alone", task.project(task.without_weak)
    for way, project in *task.projects(task.rows), alone:
        project.label(chosen)
        yield way, project.run()
    yield "majority vote", task.peer(partial(peers.majority_vote, task.rows, task.seed), chosen)


def weak_alone(task: Task) -> Lines:
    """Weak labels, with no true one and no list of classes."""
    for way, project in task.projects(task.rows):
        yield way, project.run()
    yield "majority vote", task.peer(partial(peers.majority_vote, task.rows, task.seed))
    snorkel = partial(peers.snorkel_with_probe, task.rows, task.seed, *task.backbone)
    yield "Snorkel with a probe", task.peer(snorkel)


def llm(task: Task) -> Lines:
    """The names, and 400 calls to a simulated LLM, which answers as the weak labels do."""
    said = peers.majority_vote(task.rows, task.seed)
    with mock_llm(dict(zip(task.rows.cells, said.tolist(), strict=True))) as mock:
        settings = f"llm.url={mock.url}", "llm.model=mock", f"llm.budget={_CALLS}"
        for way, project in task.projects(task.without_weak, *settings, listed=True):
            before, figures = mock.calls, project.run()
            yield f"{way}, {mock.calls - before} calls", figures
    yield "asked about every row", task.peer(lambda: said)


_TEXTS, _WEAK = ["banking77", "clinc150_in_scope", "ag_news"], ["noisy_ag_news", "trec_rules"]
# Each has its function, its sets and its number of draws. `uneven` is `names` on fewer rows.
STUDIES: dict[str, tuple[Callable[[Task], Lines], list[str], int]] = {
    "names": (names, [*_TEXTS, "clinc150", "eurosat"], 1),
    "uneven": (names, _TEXTS, 3),
    "answers": (answers, ["banking77"], 1),
    "weak": (weak, _WEAK, 3),
    "weak_alone": (weak_alone, _WEAK, 1),
    "llm": (llm, ["noisy_ag_news"], 1),
}


def measure(study: str, name: str, work: Path, arguments: argparse.Namespace) -> None:
    function, _, draws = STUDIES[study]
    whole, found = load(arguments.folder, name, arguments.rows), defaultdict(list)
    for seed in arguments.draws or range(draws):
        rows = whole.uneven(seed) if study == "uneven" else whole
        for way, figures in function(Task(rows, seed, work, arguments)):
            found[way].append({"rows": len(rows), **figures})
            show(study, name, str(seed), way, figures=found[way][-1])
    for way, each in found.items():
        if len(each) > 1:
            show(study, name, "**mean**", way, figures=dict(pd.DataFrame(each, dtype=float).mean()))


def show(*heads: str, figures: Figures) -> None:
    cells = [f"{figures[key]:.{n}f}" if key in figures else "" for key, n in _COLUMNS.items()]
    print("|", " | ".join([*heads, *cells]), "|", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--sets", nargs="+", choices=FIRST_ROWS, help="in place of each study's")
    parser.add_argument("--rows", type=int, help="the first of each set, in place of its usual")
    parser.add_argument("--draws", type=int, nargs="+", help="their seeds")
    parser.add_argument("--random-source", action="store_true", help="run again with one added")
    parser.add_argument("--cache", type=Path, help="keeps the backbones' vectors for later")
    arguments = parser.parse_intermixed_args(argv)
    heads = ["Study", "Set", "Draw", "Way", *_COLUMNS]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    with tempfile.TemporaryDirectory() as work:
        arguments.cache = arguments.cache or Path(work, "cache")
        arguments.cache.mkdir(parents=True, exist_ok=True)
        for study in arguments.studies:
            for name in arguments.sets or STUDIES[study][1]:
                measure(study, name, Path(work), arguments)


if __name__ == "__main__":
    main()
