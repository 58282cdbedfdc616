"""From a checked config to running processes: ranks, signals, the output folder and sweeps.

Nothing here imports numpy or torch at the top: thread counts and signal handlers come first.
"""
