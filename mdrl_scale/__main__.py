"""`python -m mdrl_scale` is the same as `mdrl-scale`."""

import sys

from mdrl_scale.cli import main

if __name__ == "__main__":
    sys.exit(main())
