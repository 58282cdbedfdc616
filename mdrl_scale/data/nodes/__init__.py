"""The nodes of a graph that has no features."""
