"""From the settings, or from arrays in memory, to rows and their labels."""

from mdrl_scale.load.files import load_dataset
from mdrl_scale.load.memory import dataset_from_arrays
from mdrl_scale.load.new_rows import NewRows, read_new_rows

__all__ = ["NewRows", "dataset_from_arrays", "load_dataset", "read_new_rows"]
