"""Labelling from class names, weak labels and a mock LLM."""
