"""Readers of each kind of input, and every guess about what a file's text means."""
