"""Every speed benchmark, each in a fresh process. Arguments such as `--device cuda` go to all."""

import subprocess
import sys

for name in ("mining", "graphs", "solvers", "whole_job"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]], check=True)
