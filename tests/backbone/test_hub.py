"""Where a backbone comes from, and what is refused."""

import hashlib
import json
import shutil
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.backbone import BackboneSpec, hub
from mdrl_scale.config import BackboneSettings
from mdrl_scale.errors import InputError
from tests.support.command import metrics, run
from tests.support.content import COLOURS, WORDS, picture, texts, tiny_text_backbone, write_table


@pytest.fixture
def copy(tiny, tmp_path):
    return Path(shutil.copytree(tiny["text"], tmp_path / "copy"))


def load(name, kind="text"):
    return BackboneSpec.find(kind, BackboneSettings(**{kind: str(name)})).load("cpu")


def test_a_pickle_is_never_opened(copy):
    (copy / "2_Dense").mkdir()
    (copy / "2_Dense/pytorch_model.bin").touch()
    with pytest.raises(InputError, match="safetensors"):
        load(copy)
    shutil.rmtree(copy / "2_Dense")
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        load(copy)


@pytest.mark.parametrize("named_in", ["config.json", "modules.json"])
def test_a_models_own_code_never_runs(copy, tmp_path, named_in):
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: pass\n")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Own", "AutoModel": "own.Own"}}
    modules = [{"idx": 0, "name": "0", "path": "", "type": "own.Own"}]
    (copy / named_in).write_text(json.dumps(own if named_in == "config.json" else modules))
    with pytest.raises(InputError, match="code of its own"):
        load(copy)
    assert not (tmp_path / "ran").exists()


def test_a_wrong_folder_or_kind_is_named(tiny, tmp_path):
    with pytest.raises(InputError, match=r"backbone\.text: there is no folder"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match=r"backbone\.image: .* cannot be used on images"):
        load(tiny["text"], "image")
    with pytest.raises(InputError, match=r"backbone\.text: .* cannot be used on texts"):
        load(tiny["image"])


def test_other_weights_under_the_same_name_are_refused(copy, tiny):
    stored = BackboneSpec.find("text", BackboneSettings(text=str(copy))).state()
    tiny_text_backbone(copy, seed=1)
    with pytest.raises(InputError, match="other weights"):
        BackboneSpec(**stored).load("cpu")
    assert BackboneSpec(**stored).moved(BackboneSettings(**tiny)).load("cpu").width == 64


def test_a_folder_with_no_vocabulary_is_refused(copy):
    for file in copy.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="files of its tokenizer are missing"):
        load(copy)


@pytest.mark.parametrize(
    ("kind", "file", "change"),
    [
        ("text", "tokenizer_config.json", {"model_max_length": 128}),
        ("text", "tokenizer_config.json", {"do_lower_case": False}),
        ("image", "preprocessor_config.json", {"do_normalize": False}),
    ],
)
@pytest.mark.filterwarnings("ignore:There are too few labels")
def test_a_stored_model_notices_that_its_backbone_gives_other_vectors(
    tiny, tmp_path, kind, file, change
):
    folder = Path(shutil.copytree(tiny[kind], tmp_path / "copy"))
    body, label, truth = texts(30)
    colours = dict(zip(WORDS, COLOURS, strict=True))
    rows = body if kind == "text" else [picture(colours[one], n) for n, one in enumerate(truth)]
    fitted = MDRLClassifier(effort="fast", backbone={kind: str(folder), "tune": False})
    fitted.fit(rows, label).save(tmp_path / "model")
    before = fitted.predict_proba(rows)
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | change))
    with pytest.raises(InputError, match=rf"no longer gives.* backbone\.{kind}=FOLDER"):
        MDRLClassifier.load(tmp_path / "model").predict(rows)
    moved = MDRLClassifier.load(tmp_path / "model", backbone={kind: tiny[kind]})
    assert np.allclose(moved.predict_proba(rows), before)


@pytest.mark.parametrize(
    ("family", "flaw"), [("ViTMAE", "are random"), ("Segformer", "an array of")]
)
def test_a_model_that_gives_no_steady_vector_is_refused(tiny, tmp_path, family, flaw):
    import transformers

    folder = shutil.copytree(tiny["image"], tmp_path / "copy")
    small = {
        "ViTMAE": {"image_size": 32, "patch_size": 8, "hidden_size": 24, "num_hidden_layers": 1},
        "Segformer": {"depths": [1] * 4},
    }
    config = getattr(transformers, f"{family}Config")(**small[family])
    getattr(transformers, f"{family}Model")(config).save_pretrained(folder)
    with pytest.raises(InputError, match=flaw):
        load(folder, "image")


@pytest.mark.parametrize("kind", ["text", "image"])
def test_a_checkpoint_must_have_the_layers_that_its_vectors_pass_through(tiny, tmp_path, kind):
    from safetensors.numpy import load_file, save_file

    file = shutil.copytree(tiny[kind], tmp_path / "copy") / "model.safetensors"
    weights = load_file(file)
    save_file({name: one for name, one in weights.items() if "pooler" not in name}, file)
    assert np.array_equal(load(file.parent, kind).probe, load(tiny[kind], kind).probe)
    save_file({name: one for name, one in weights.items() if "attention" not in name}, file)
    with pytest.raises(InputError, match="lack the weights of some layers"):
        load(file.parent, kind)


def test_without_the_extra(tiny, monkeypatch):
    monkeypatch.setattr(hub.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"mdrl-scale\[backbones\]"):
        load(tiny["text"])


@pytest.fixture
def own_hub(tiny):
    """A hub on loopback that has one model. Yields the variables for it, and what it was asked."""
    files = {path.name: path.read_bytes() for path in Path(tiny["text"]).iterdir()}
    files |= {"pytorch_model.bin": b"a pickle", "own.py": b"code", "data_config.json": b"{}"}
    commit, asked = "c" * 40, []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(path := self.path.partition("?")[0])
            name = path.rpartition("/")[2]
            if "/tree/" in path:
                body = [{"type": "file", "path": n, "size": len(files[n]), "oid": n} for n in files]
            else:
                body = {
                    "id": "us/tiny",
                    "sha": commit,
                    "siblings": [{"rfilename": n} for n in files],
                }
            body = files[name] if name in files else json.dumps(body).encode()
            self.send_response(200 if "us/tiny" in path else 404)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}, asked
        server.shutdown()


HALF_FILL = """
import sys
from huggingface_hub import hf_hub_download
for file in sys.argv[1:]:
    hf_hub_download("us/tiny", file)
"""
FIND = """
from mdrl_scale.backbone.hub import locate
print(sorted(path.name for path in locate("us/tiny", None, "text")[0].iterdir()))
"""


@pytest.mark.parametrize("fetched", [(), ("tokenizer.json", "tokenizer_config.json")])
def test_a_half_filled_cache_is_completed_or_refused(tiny, tmp_path, own_hub, fetched):
    """In processes of their own, as the hub's client reads its address when it is imported."""
    online, asked = own_hub
    online |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    python = partial(run, tmp_path, command=[sys.executable, "-c"], **online)
    python(HALF_FILL, "config.json", "model.safetensors", *fetched)  # as `AutoModel` leaves it
    refusal = python(FIND, expect=1, HF_HUB_OFFLINE="1")
    assert "only in part" in refusal and f"task=fetch backbone.text=us/tiny@{'c' * 40}" in refusal
    names = ["data_config.json", *(path.name for path in Path(tiny["text"]).iterdir())]
    assert str(sorted(names)) in python(FIND)
    next(tmp_path.rglob("data_config.json")).unlink()  # no model reads it
    asked.clear()
    assert "tokenizer.json" in python(FIND) and asked == []


@pytest.mark.slow
def test_fetch_with_a_network_and_label_without(tmp_path, own_hub):
    body, label, _ = texts()
    write_table(tmp_path / "rows.parquet", body=body, label=label)
    online, asked = own_hub
    online |= {"HF_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": str(tmp_path / "home/hub")}
    offline = online | {"HF_HUB_OFFLINE": "1"}
    job = "data.path=rows.parquet data.label=label data.text=body backbone.text=us/tiny effort=fast"
    job = *job.split(), "backbone.tune=false", "wandb.mode=disabled", "output=run"

    refusal = run(tmp_path, *job, expect=2, **offline)
    assert "mdrl-scale task=fetch backbone.text=us/tiny" in refusal and "Traceback" not in refusal
    assert not (tmp_path / "run").exists()
    assert "no such model" in run(tmp_path, "task=fetch", "backbone.text=us/no", expect=2, **online)
    run(tmp_path, "task=fetch", "backbone.text=us/tiny", **online)
    assert not [path for path in asked if path.endswith((".bin", ".py"))]
    asked.clear()
    run(tmp_path, *job, **online)
    assert asked == [] and metrics(tmp_path / "run")["backbones"][0]["revision"] == "c" * 40

    shutil.rmtree(tmp_path / "home")
    predict = "task=predict", "model=run", "data.path=rows.parquet", "wandb.mode=disabled"
    assert f"us/tiny@{'c' * 40}" in run(tmp_path, *predict, expect=2, **offline)
    run(tmp_path, "task=fetch", "model=run", **online)
    run(tmp_path, *predict, **offline)
