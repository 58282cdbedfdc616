"""Decide whether to tune a backbone on the labels, and tune it."""
