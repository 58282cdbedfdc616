"""Which features came from which column of the user's table."""

import numpy as np

from mdrl_scale.data.content.featuriser import ContentFeaturiser
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.table.featuriser import TabularFeaturiser


def table_columns(data: Dataset) -> list[np.ndarray]:
    """Return the numbers of each ordinary column's features, which come before any others.

    There are none for texts, images, sparse rows and the nodes of a graph.
    """
    table = (
        data.featuriser.table if isinstance(data.featuriser, ContentFeaturiser) else data.featuriser
    )
    if not isinstance(table, TabularFeaturiser) or data.sparse is not None:
        return []
    if table.columns is None:
        return list(np.arange(table.width)[:, None])
    return [table.features_of(column) for column in table.columns]
