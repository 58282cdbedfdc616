"""`task=serve`: one run over HTTP, with its predictions and its live review."""
