"""What the report says of each cluster: size, typical rows, telling columns and words, labels."""

import numpy as np

from mdrl_scale.cluster.find import Clustering
from mdrl_scale.cluster.telling import telling_columns, telling_words
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import draw_among, draw_rows
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.labels.labels import Labels
from mdrl_scale.store import Bundle

MOST_DESCRIBED = 500  # the others get only their size
_USUAL_ROWS, _MEMBER_ROWS = 20_000, 100_000  # the second is shared among the clusters
_MOST_A_CLUSTER = 2000


def describe_clusters(data: Dataset, clustering: Clustering, seed: int) -> list[Bundle]:
    """Return an entry of `metrics.json` for each cluster, in the order of their numbers."""
    labels, by_cluster = data.labels, RowsByClass(clustering.clusters)
    members = np.split(by_cluster.rows, by_cluster.starts[1:])
    entries: list[Bundle] = [
        {"cluster": number, "rows": len(rows), "share": len(rows) / len(labels)}
        for number, rows in enumerate(members)
    ]
    members = members[:MOST_DESCRIBED]
    each = min(_MEMBER_ROWS // len(members), _MOST_A_CLUSTER)
    drawn = [draw_among(rows, each, seed) for rows in members]
    usual = draw_rows(len(labels), _USUAL_ROWS, seed)
    columns, words = telling_columns(data, drawn, usual), telling_words(data, drawn, usual)
    for number, rows in enumerate(members):
        entries[number] |= {
            "typical": [str(name) for name in data.ids_of(clustering.typical[number]).to_pylist()],
            "columns": columns[number],
            "words": words[number],
            "labels": label_mix(labels.take(rows)),
        }
    return entries


def label_mix(labels: Labels) -> list[Bundle]:
    """Count the rows that were given each class, tag or range of values, the commonest first."""
    counts, names = labels.target.display.tally(labels), labels.target.encoding.stratum_names
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return [{"label": names[group], "rows": int(counts[group])} for group in order]
