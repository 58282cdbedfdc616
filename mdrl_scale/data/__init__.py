"""From a user's files or arrays to features, labels, ids and edges."""

from mdrl_scale.data.dataset import Dataset, dataset_from_arrays
from mdrl_scale.data.encoding import Encoding

__all__ = ["Dataset", "Encoding", "dataset_from_arrays"]
