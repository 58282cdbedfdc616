"""Load rows and their labels, from the files that the settings name or from arrays in memory."""

from mdrl_scale.load.memory import dataset_from_arrays
from mdrl_scale.load.new_rows import NewRows, read_new_rows
from mdrl_scale.load.sources import load_dataset

__all__ = ["NewRows", "dataset_from_arrays", "load_dataset", "read_new_rows"]
