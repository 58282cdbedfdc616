"""Run a rank or a trial in a fresh process, whose parent writes a request to standard input."""

import os
import sys
import threading

from mdrl_scale.launch import failure
from mdrl_scale.launch.request import Request
from mdrl_scale.launch.signals import Signals, handle
from mdrl_scale.launch.start import end_early, start


def main() -> int:
    signals = Signals()
    handle(signals)
    request = Request.from_line(sys.stdin.buffer.readline())
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        return start(request, signals)
    except (Exception, KeyboardInterrupt) as error:
        return end_early(error, request.error_file)


def _die_with_parent() -> None:
    """End this process when the parent's pipe closes, which even `kill -9` brings about."""
    while os.read(0, 1):
        pass
    os._exit(failure.FAILED)


if __name__ == "__main__":
    sys.exit(main())
