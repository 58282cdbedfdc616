"""From points to a weighted graph: search for neighbours, join them, weigh the edges."""

from mdrl_scale.graph.build import (
    Searcher,
    build_graph,
    build_graphs,
    given_graph,
    knn_graph,
    nearest_neighbours,
    search,
)
from mdrl_scale.graph.graph import Graph

__all__ = [
    "Graph",
    "Searcher",
    "build_graph",
    "build_graphs",
    "given_graph",
    "knn_graph",
    "nearest_neighbours",
    "search",
]
