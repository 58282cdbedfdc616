"""The neighbour search: rows fall into k-means regions, and a query visits a few."""
