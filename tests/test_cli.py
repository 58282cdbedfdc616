"""The command line: what is typed arrives as typed, and what is wrong is named."""

import contextlib
import io
import runpy
import sys
import typing

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from mdrl_scale import cli
from mdrl_scale.cli.catalogue import catalogue
from mdrl_scale.config import Config
from mdrl_scale.launch.signals import Signals, handled_by
from tests.support.command import ROOT, run


def call(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with handled_by(Signals()), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.main(list(arguments))
    return status, out.getvalue(), err.getvalue()


def composed(*arguments):
    status, out, err = call("--cfg", "job", *arguments)
    assert status == 0, err
    return Config.from_dict(yaml.safe_load(out))


def test_the_dataclasses_are_the_only_defaults():
    assert composed() == Config()


@pytest.mark.parametrize("group", ["embed", "graph", "propagate"])
def test_every_option_sets_its_groups_name(group):
    *_, last = names = typing.get_args(catalogue()[f"{group}.name"].kind)
    assert getattr(composed(f"{group}={last}"), group).name == last != "auto"
    assert f"Known: {', '.join(sorted(names))}." in call(f"{group}=none")[2]


@pytest.mark.parametrize("path", sorted((ROOT / "conf/experiment").iterdir()), ids=lambda p: p.stem)
def test_every_experiment_composes_and_yields_to_the_command_line(path):
    assert composed(f"experiment={path.stem}") != Config()
    config = composed(f"+experiment={path.stem}", "embed=lmnn", "graph.k=7")
    assert (config.embed.name, config.graph.k) == ("lmnn", 7)


AWKWARD = [
    *("données [v2], final.csv", "a=b", "2024", "007", "1e3", "1_000", "null", "true", "???"),
    *("${x}", "\\${x}", "${", "it's", 'say "x"', "C:\\rows\\", "[a]", "{a:1}", "f(x)", " x "),
]


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.lists(st.text("a7é ,=[]{}()$\\'\"#*:~", min_size=1), min_size=3, max_size=3))
def test_any_text_arrives_as_typed(texts):
    texts = [f"x{text}" if text[0] in "'\"" else text for text in texts]  # or it counts as quoted
    data = composed(f"data.label={texts[0]}", f"data.id={texts[1]}", f"data.truth={texts[2]}").data
    assert [data.label, data.id, data.truth] == texts


@pytest.mark.parametrize("start", range(0, len(AWKWARD), 3))
def test_awkward_column_names_stay_text(start):
    given = dict(zip(["label", "id", "truth"], AWKWARD[start:], strict=False))
    data = composed(*(f"data.{key}={text}" for key, text in given.items())).data
    assert {key: getattr(data, key) for key in given} == given


def test_lists_mappings_and_hydras_own_quotes():
    config = composed(
        "data.labels=[première passe.csv, 'a,b.csv',c[1].csv]",
        "ids=[007,1.50,a b]",
        "class_shares={très bien:0.9,007:0.05,'a,b':0.05}",
        "data.path='my rows.csv'",
        "data.unlabelled=-1",
        "data.edges=null",
        "data.id=",
        "embed.encoder._target_=my.Net",
        "embed.encoder.depth=3",
        "embed.hidden=[64,32]",
        "output=2024",
    )
    assert config.data.labels == ["première passe.csv", "a,b.csv", "c[1].csv"]
    assert config.ids == ["007", "1.50", "a b"]
    assert config.class_shares == {"très bien": 0.9, "007": 0.05, "a,b": 0.05}
    assert (config.data.path, config.data.edges, config.data.id) == ("my rows.csv", None, None)
    assert str(config.data.unlabelled) == "-1"
    assert config.embed.encoder == {"_target_": "my.Net", "depth": 3}
    assert (config.embed.hidden, config.output) == ([64, 32], "2024")


def test_a_runs_config_and_a_users_experiment_are_starting_points(tmp_path):
    earlier = composed("embed=thesis", "data.label=${x}", "class_shares={a:0.9,b:0.1}", "seed=3")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(earlier.to_dict()))
    assert composed("--config", str(tmp_path / "config.yaml")) == earlier
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\noutput: runs/${seed}\n")
    config = composed(
        *("--config", str(tmp_path / "config.yaml"), "--config-dir", str(tmp_path)),
        *("experiment=mine", "embed=mdrl", "class_shares={c:0.5,d:0.5}"),
    )
    assert (config.output, config.embed.name) == ("runs/3", "mdrl")
    assert config.class_shares == {"c": 0.5, "d": 0.5}


def test_a_runs_config_brings_its_encoder_but_no_trust_in_stored_models(tmp_path):
    earlier = composed("embed.encoder._target_=mine.Encoder", "trust_code=true")
    (file := tmp_path / "config.yaml").write_text(yaml.safe_dump(earlier.to_dict()))
    assert composed("--config", str(file)).trust_code  # the user's own file
    (tmp_path / ".mdrl-scale").write_text('{"format": 2}')
    again = composed("--config", str(file))
    assert not again.trust_code and again.embed == earlier.embed
    assert composed("--config", str(file), "trust_code=true") == earlier


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["graph.kk=3"], "no setting graph.kk. Did you mean graph.k?"),
        (["+sead=3"], "Did you mean seed?"),
        (["graph.k=0"], "graph.k must be at least 1, not 0"),
        (["graph.k=ten"], "graph.k must be a whole number"),
        (["propagate=centered"], "Did you mean propagate=centred?"),
        (["device=tpu"], "device must be one of auto, cpu, cuda"),
        (["device=é"], "Cannot read device=é"),
        (["graph.k=10,20"], "Add -m"),
        (["rows.csv"], "data.path=FILE"),
        (["data=rows.csv"], "data is a group of settings"),
        (["class_shares={a}"], "Write class_shares as"),
        (["seed=${nothing}"], "nothing"),
        (["task=predict"], "needs model="),
        (["--config", "absent.yaml"], "Cannot read absent.yaml"),
        (["-m", "graph.k=5,10", "rounds=0"], "rounds must be at least 1"),
        (["-m", "propagate=harmonic,poison"], "Did you mean propagate=poisson?"),
        (["-m", "graph.k=interval(5,9)"], "does not support sweep type"),
        (
            ["trainer.num_nodes=2"],
            "srun --kill-on-bad-exit --nodes=2 --ntasks-per-node=1 mdrl-scale",
        ),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_wrong_setting_is_named_and_leaves_nothing(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, err = call(*arguments)
    assert (status, len(err.splitlines())) == (2, 1), err
    assert words in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("argument", "status"), [("--help", 0), ("graph.k=0", 2)])
def test_help_and_errors_wait_for_no_heavy_import(argument, status, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "mdrl_scale"]
    text = run(tmp_path, argument, command=command, expect=status)
    imported = {line.split("|")[-1].strip() for line in text.splitlines() if "import time" in line}
    assert "mdrl_scale.cli" in imported
    assert not imported & {"numpy", "torch", "numba", "sklearn", "wandb", "optuna"}
    assert "graph.k" in text


def test_the_manual_lists_todays_settings():
    script = runpy.run_path(str(ROOT / "docs/write_settings.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run `make settings`."
