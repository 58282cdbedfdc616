"""The calls, settings and outputs of the release's manual still hold. More may be added."""

import json
from pathlib import Path

import pytest
import yaml

from mdrl_scale.config import Config
from tests.release import snapshot
from tests.support.command import metrics

RELEASED = json.loads((Path(__file__).parent / "released.json").read_text())

# The deliberate breaks. CHANGELOG.md gives the step for each.
RELEASED["defaults"]["trust_code"] = False
for estimator in "MDRLClassifier", "MDRLRegressor":
    arguments = RELEASED["signatures"][f"mdrl_scale:{estimator}.load"]
    arguments[:] = [one.replace("trust_code=True", "trust_code=False") for one in arguments]
# This breaks no call: with a list of classes or weak labels, `y` may be left out.
RELEASED["signatures"]["mdrl_scale:MDRLClassifier.fit"][2] = "y=None"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("release")


@pytest.fixture(scope="module")
def printed(folder):
    """Gives what a command printed, if it succeeded."""
    ends = snapshot.run_commands(folder, RELEASED["lines"])

    def printed(name):
        status, text = ends[name]
        assert status == 0, text
        return text

    return printed


def released_part(settings):
    return {key: settings[key] for key in RELEASED["defaults"]}


@pytest.mark.parametrize("path", RELEASED["signatures"])
def test_arguments_keep_their_names_places_and_defaults(path):
    old, new = RELEASED["signatures"][path], snapshot.arguments(path)
    by_place = [one for one in old if not one.startswith("*")]
    assert new[: len(by_place)] == by_place
    old, new = ({one.lstrip("*") for one in arguments} for arguments in (old, new))
    assert old <= new
    assert [one for one in new - old if "=" not in one] == [], "A new argument needs a default."


def test_settings_keep_their_defaults():
    assert released_part(snapshot.settings(Config().to_dict())) == RELEASED["defaults"]


def test_settings_take_the_values_that_they_took():
    for key, values in RELEASED["accepted"].items():
        assert [snapshot.parsed(key, value) for value in values] == values, key


@pytest.mark.parametrize("line", RELEASED["lines"])
@pytest.mark.slow
def test_a_command_line_means_what_it_meant(printed, line):
    found = snapshot.settings(yaml.safe_load(printed(line)))
    assert released_part(found) == RELEASED["defaults"] | RELEASED["lines"][line]


@pytest.mark.slow
def test_help_and_version(printed):
    listed = [
        f" {key.removesuffix('.name')}=" for key in RELEASED["defaults"] if key != "wandb.name"
    ]
    assert [key for key in listed if key not in printed("--help")] == []
    assert printed("--version").startswith("mdrl-scale ")


@pytest.mark.parametrize("job", RELEASED["outputs"])
@pytest.mark.slow
def test_a_job_writes_the_files_columns_and_keys_that_it_wrote(folder, printed, job):
    printed(job)
    found = snapshot.outputs(folder / job)
    assert set(RELEASED["outputs"][job]) <= set(found)
    for file, content in RELEASED["outputs"][job].items():
        if file.endswith((".csv", ".parquet")):  # new columns go after the old
            assert found[file][: len(content)] == content, file
        else:
            assert set(content) - set(found[file]) == set(), file


@pytest.mark.slow
def test_memory_is_given_by_stage(folder, printed):
    printed("label")
    found = metrics(folder / "label")
    assert found["memory_mb"] and set(found["memory_mb"]) <= set(found["seconds"])
