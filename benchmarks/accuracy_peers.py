"""What a user might pick instead, each given well-scaled features and its best usual setting."""

import numpy as np
import scipy.sparse as sp
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

from benchmarks.table_peers import NEIGHBOURS, neighbour_graph
from mdrl_scale.embed.scaling import fit_scaling, likely_scaling
from mdrl_scale.load import dataset_from_arrays

_BRUTE_FORCE_UP_TO = 10_000


class Peers:
    """The neighbour search does not depend on the labels, so it is done once for all draws."""

    def __init__(self, features: np.ndarray) -> None:
        self.features, rows = features, len(features)
        tails = dataset_from_arrays(features).tails
        robust = features if tails is None else tails.compress(features)
        self.scaled = fit_scaling(robust, likely_scaling(robust), None, 0).transform(robust)
        self.weights, ids = neighbour_graph(self.scaled)
        # scikit-learn's own k-nn kernel, spared its quadratic search on large data.
        starts = np.arange(0, rows * NEIGHBOURS + 1, NEIGHBOURS)
        joined = sp.csr_matrix((np.ones(starts[-1]), ids[:, :NEIGHBOURS].ravel(), starts))
        self.kernel = "knn" if rows <= _BRUTE_FORCE_UP_TO else lambda *_: joined.copy()

    def labels(self, y: np.ndarray) -> dict[str, np.ndarray]:
        from graphlearning import ssl

        known = np.flatnonzero(y >= 0)
        spreading = LabelSpreading(self.kernel, n_neighbors=NEIGHBOURS, alpha=0.9, max_iter=200)
        supervised = {
            "extra trees": (ExtraTreesClassifier(300, random_state=0), self.features),
            "SVM": (SVC(C=10), self.scaled),
            "logistic": (LogisticRegression(max_iter=1000), self.scaled),
        }
        return {
            "spreading": spreading.fit(self.scaled, y).transduction_,
            "Laplace": ssl.laplace(self.weights).fit_predict(known, y[known]),
            "Poisson": ssl.poisson(self.weights).fit_predict(known, y[known]),
            **{
                name: model.fit(points[known], y[known]).predict(points)
                for name, (model, points) in supervised.items()
            },
        }
