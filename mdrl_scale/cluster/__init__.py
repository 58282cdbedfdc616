"""`task=cluster`: the communities of the graph, and what sets each apart."""
