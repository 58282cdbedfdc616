"""Benchmarks, each run as `python -m benchmarks.NAME`."""

import os

# Vectors that an earlier job left in the user's cache would flatter every time that is measured.
os.environ["MDRL_SCALE_VECTORS_GB"] = "0"
