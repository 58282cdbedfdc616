"""Write small files and load them."""

import numpy as np
import pytest

from mdrl_scale.config.data import DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.load import load_dataset, read_new_rows
from mdrl_scale.runtime.job import Job


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        np.save(path, content)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def csv_of(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def load(path, job=None, **settings):
    need_labels = "label" in settings or "labels" in settings
    return load_dataset(DataSettings(str(path), **settings), job or Job(), need_labels=need_labels)


def new_rows(path, encoding, **settings):
    ids, blocks = zip(*read_new_rows(DataSettings(str(path), **settings), encoding), strict=True)
    return [name for part in ids for name in part.to_pylist()], np.concatenate(blocks)


def refusal(path, **settings):
    with pytest.raises(InputError) as caught:
        load(path, **settings)
    return str(caught.value)


def labels_of(dataset):
    return [
        None if code < 0 else dataset.labels.target.classes[code].item()
        for code in dataset.labels.values
    ]


def same(rows, expected):
    np.testing.assert_allclose(rows[:], expected, rtol=1e-6)
