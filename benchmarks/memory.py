"""The peak memory of the command, and whether it refuses to run with no more than that.

python -m benchmarks.memory [tags smoothing images texts tuning] [--set effort=standard ...]

Each case runs in a fresh process. The last three download the default backbones.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.jobs import data_settings, process
from mdrl_scale.data.generators import write_sheets

_LABELLED = 600
_WORDS = "money bread football storm violin doctor planet train garden court river winter"


def tags(folder: Path) -> list[str]:
    """300,000 rows with 200 tags."""
    random = np.random.default_rng(0)
    X = random.normal(size=(300_000, 32)).astype(np.float32)
    scores = X[:_LABELLED] @ random.normal(size=(32, 200))
    has = scores > np.quantile(scores, 0.98, axis=0)
    lists = [[f"tag {n}" for n in np.flatnonzero(row)] for row in has]
    columns = {f"x{n}": column for n, column in enumerate(X.T)}
    return [*_table(folder, columns, lists), "data.target=multilabel"]


def smoothing(folder: Path) -> list[str]:
    """800,000 rows of 64 columns, on a given graph."""
    write_sheets(folder, 800_000)
    chain = np.argsort(np.load(folder / "truth.npy"), kind="stable")
    pq.write_table(pa.table({"source": chain[:-1], "target": chain[1:]}), folder / "edges.parquet")
    return [*data_settings(folder), f"data.edges={folder / 'edges.parquet'}"]


def images(folder: Path) -> list[str]:
    """Twelve PNG files of 24 megapixels."""
    from PIL import Image

    for n in range(12):
        Image.new("RGBA", (6000, 4000), (200 * (n % 2), 9 * n, 30, 255)).save(folder / f"{n}.png")
    table = _table(folder, {"image": [f"{n}.png" for n in range(12)]}, ["dark", "red"] * 3)
    return [*table, "data.image=image", "backbone.tune=false"]


def texts(folder: Path, tune: bool = False) -> list[str]:
    """300 texts of 50 words."""
    random = np.random.default_rng(0)
    rows = [f"The {' and the '.join(random.choice(_WORDS.split(), 17))}." for _ in range(300)]
    table = _table(folder, {"text": rows}, [str("money" in row) for row in rows[:60]])
    return [*table, "data.text=text", f"backbone.tune={tune}".lower()]


def tuning(folder: Path) -> list[str]:
    """The same texts, with tuning."""
    return [*texts(folder, tune=True), "backbone.steps=2"]


def _table(folder: Path, columns: dict, labels: list) -> list[str]:
    rows = len(next(iter(columns.values())))
    table = pa.table({**columns, "label": labels + [None] * (rows - len(labels))})
    pq.write_table(table, folder / "rows.parquet")
    return [f"data.path={folder / 'rows.parquet'}", "data.label=label"]


def refusal(settings: list[str], allowed: float) -> float | None:
    """Return the GB that the command says it needs, or None if it runs within `allowed`."""
    command = [sys.executable, "-m", "mdrl_scale", *settings, f"memory_gb={allowed}"]
    done = subprocess.run(command, capture_output=True, text=True)
    if said := re.search(r"needs about ([\d.]+) GB", " ".join(done.stderr.split())):
        return float(said[1])
    done.check_returncode()
    return None


def main() -> int:
    cases = {case.__name__: case for case in (tags, smoothing, images, texts, tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--set", nargs="*", default=[], help="more settings of the command")
    options, lines, holds = parser.parse_args(), [], True
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            settings = [*cases[name](Path(folder)), "effort=fast", "wandb.mode=disabled"]
            settings += options.set
            peak = process(*settings, f"output={folder}/free")[1]
            needed = refusal([*settings, f"output={folder}/limited"], peak)
        said = "NOT REFUSED" if needed is None else f"refused, as it needs about {needed} GB"
        lines.append(f"{name}: peak {peak:.2f} GB. With that as memory_gb: {said}")
        holds &= needed is not None
    print("\n".join(lines))
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
