"""k-nn graphs of points that are on a GPU, and stay there."""
