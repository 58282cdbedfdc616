"""From points to a weighted graph: search for neighbours, join them, weigh the edges."""

from mdrl_scale.graph.build import build_graph, build_graphs
from mdrl_scale.graph.functions import complete_graph, epsilon_graph, knn_graph, nearest_neighbours
from mdrl_scale.graph.given import given_graph
from mdrl_scale.graph.graph import Graph
from mdrl_scale.graph.prune import prune
from mdrl_scale.graph.searcher import Searcher, search

__all__ = [
    "Graph",
    "Searcher",
    "build_graph",
    "build_graphs",
    "complete_graph",
    "epsilon_graph",
    "given_graph",
    "knn_graph",
    "nearest_neighbours",
    "prune",
    "search",
]
