"""The content of `metrics.json`, and the warnings that follow from it."""
