"""The search index: rows fall into regions, regions into cells, and a query visits a few."""
