from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mdrl_scale.backend.arrays import distinct
from mdrl_scale.embed.scaling import fit_scaling
from mdrl_scale.graph.reference import Reference
from mdrl_scale.runtime.job import Job
from mdrl_scale.trust.novelty import Novelty, place


def fitted(rows):
    scaling = fit_scaling(rows, "none", None, 0)
    return Novelty.of(scaling, distinct(place(scaling, rows))[0], Job())


@pytest.mark.parametrize(("width", "offset"), [(2, 0), (20, 0), (2, 3000)])
def test_a_row_is_far_if_no_row_of_the_run_is_within_the_radius(width, offset):
    random = np.random.default_rng(0)
    rows = (random.normal(size=(4000, width)) + offset).astype(np.float32)
    new = (1.7 * random.normal(size=(2000, width)) + offset).astype(np.float32)
    novelty = fitted(rows)
    expected = cdist(new, rows).min(axis=1) > novelty.radius
    assert 0.01 < expected.mean() < 0.9
    np.testing.assert_array_equal(novelty.measure(new, Job())[1], expected)


@pytest.mark.parametrize("width", [2, 20])
def test_few_ordinary_rows_are_searched_for(width, monkeypatch):
    rows = np.random.default_rng(0).random((9000, width), np.float32)
    novelty, nearest, searched = fitted(rows[:4000]), Reference.nearest, []

    def counted(self, points, k, job):
        searched.append(len(points))
        return nearest(self, points, k, job)

    monkeypatch.setattr(Reference, "nearest", counted)
    rows[-1] += 100
    assert replace(novelty, usual_gap=novelty.radius).measure(rows[4000:], Job())[1][-1]
    assert 0 < sum(searched) < 50


def test_copies_of_rows_do_not_shrink_the_radius():
    rows = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    rows[:, 0] = 0
    copies = np.vstack([rows, rows * np.float32([-1, 1, 1])])
    assert fitted(copies).radius == fitted(rows).radius > 0.1
