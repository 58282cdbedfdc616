import os
import subprocess
from pathlib import Path

import yaml

from mdrl_scale.config import Config

SWEEP = yaml.safe_load((Path(__file__).parents[2] / "slurm" / "wandb_sweep.yaml").read_bytes())


def test_every_swept_value_is_a_valid_setting():
    for key, spec in SWEEP["parameters"].items():
        group, name = key.split(".")
        for value in spec.get("values") or (spec["min"], spec["max"]):
            assert Config.from_dict({group: {name: value}}).to_dict()[group][name] == value


def test_each_trial_gets_its_own_folder(tmp_path):
    stand_in = tmp_path / "mdrl-scale"
    stand_in.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    stand_in.chmod(0o755)
    command = [part.replace("${args_no_hyphens}", "graph.k=7") for part in SWEEP["command"]]
    variables = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "WANDB_RUN_ID": "abc"}
    given = subprocess.run(command, env=variables, capture_output=True, text=True).stdout.split()
    assert (given[0], given[-1]) == ("graph.k=7", "output=runs/wandb-sweep/abc")
