"""Run many `mdrl-scale` commands in one process, since starting one takes longer than they do."""

import json
import os
import runpy
import shlex
import sys

from tests.support.command import run

SEPARATOR = "\n<end of command>\n"


def run_in_turn(commands):
    """For {name: (folder, arguments as one line)}, give {name: (exit status, printed text)}."""
    plan = json.dumps([(str(folder), shlex.split(line)) for folder, line in commands.values()])
    *texts, statuses = run(None, plan, command=[sys.executable, "-um", __name__]).split(SEPARATOR)
    statuses = json.loads(statuses.splitlines()[0])
    return dict(zip(commands, zip(statuses, texts, strict=True), strict=True))


def run_here(folder, arguments):
    os.chdir(folder)
    sys.argv[1:] = arguments
    try:
        runpy.run_module("mdrl_scale", run_name="__main__")
    except SystemExit as end:
        return end.code
    finally:
        print(end=SEPARATOR)


if __name__ == "__main__":
    print(json.dumps([run_here(*command) for command in json.loads(sys.argv[1])]))
