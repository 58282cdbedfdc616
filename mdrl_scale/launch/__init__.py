"""From a checked config to running processes: ranks, signals, the output folder and sweeps.

Thread counts and signal handlers come before numpy and torch. So `devices`, `doctor` and `checks`
are imported late, and nothing else here imports those two at the top.
"""
