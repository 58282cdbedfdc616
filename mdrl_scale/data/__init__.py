"""From a user's files or arrays to features, labels, ids and edges."""

from mdrl_scale.data.dataset import Dataset, dataset_from_arrays
from mdrl_scale.data.featurisers import Featuriser, load_featuriser
from mdrl_scale.data.featurisers.tabular.featuriser import TabularFeaturiser
from mdrl_scale.data.formats.tables import read_table
from mdrl_scale.data.load import load_dataset
from mdrl_scale.data.new_rows import NewRows, read_new_rows

Encoding = TabularFeaturiser  # its released name

__all__ = [
    "Dataset",
    "Encoding",
    "Featuriser",
    "NewRows",
    "dataset_from_arrays",
    "load_dataset",
    "load_featuriser",
    "read_new_rows",
    "read_table",
]
