"""Ask a mock LLM about made-up texts, below the pipeline."""

from dataclasses import replace

import numpy as np

from benchmarks.mock_llm import completion, row_of
from mdrl_scale.config import Config
from mdrl_scale.llm import ask_llm, check_llm
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.content import texts

TEXTS, SHOWN, TRUTH = texts()
LABELS = dict(zip(TEXTS, TRUTH.tolist(), strict=True))


def truthful(request):
    return completion(LABELS[row_of(request)])


def pick(data, closed, count):
    """Like the pipeline's, this choice depends on the votes so far."""
    seed = data.votes.cast.nonzero()[0].tolist()
    return np.random.default_rng(seed).permutation(np.setdiff1d(range(len(data)), closed))[:count]


def ask(url, folder, data=None, job=None, job_settings=(), **llm):
    """Return each voted row's labels, and the facts. With no `folder`, it runs as estimators do."""
    data = data or dataset_from_arrays(TEXTS, SHOWN)
    llm = {"url": url, "model": "mock", "budget": 12} | llm
    config = Config.from_dict({"output": str(folder), "llm": llm, **dict(job_settings)})
    job = replace(job or Job(), cache=folder and folder / "stages")
    check_llm(data, config, job)
    data, facts = ask_llm(data, pick, config, job)
    assert data.votes.sources[-1] == "llm"
    classes = data.labels.target.classes
    named = data.votes.named.toarray()[:, -len(classes) :]
    rows = np.flatnonzero(data.votes.cast.toarray()[:, -1])
    return {int(row): classes[named[row]].tolist() for row in rows}, facts
