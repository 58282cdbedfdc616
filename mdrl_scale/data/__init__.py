"""The rows: file formats, and how each kind of input becomes features."""

from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.featuriser import Featuriser, load_featuriser

__all__ = ["Dataset", "Featuriser", "load_featuriser"]
