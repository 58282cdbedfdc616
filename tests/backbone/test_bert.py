"""The plain BERT beside sentence-transformers, and the narrow types in which backbones multiply."""

import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from mdrl_scale import MDRLClassifier
from mdrl_scale.backbone import BackboneSpec, base, bert, text, workers
from mdrl_scale.backbone.bert import BertBackbone
from mdrl_scale.backbone.bert_files import BertFiles
from mdrl_scale.backbone.cells import EMPTY
from mdrl_scale.backbone.linear import Linear
from mdrl_scale.backbone.sentence import SentenceBackbone
from mdrl_scale.backend.precision import fast_types
from mdrl_scale.config import BackboneSettings
from mdrl_scale.config.backbone import DEFAULTS, MULTILINGUAL
from tests.support.content import COLOURS, encoded, picture, texts

TEXTS = [*texts(30)[0], "card " * 700, "Où est ma CARD ? 卡", "soup [SEP] \x00team", "☃☃ ☄ a", " "]
CELLS = {"text": TEXTS, "image": [encoded(picture(colour, 0)) for colour in COLOURS]}
READING = {"max_tokens": 8192, "prefix": "please "}
needs_int8 = pytest.mark.skipif("int8" not in fast_types("cpu"), reason="needs an x86 CPU")


def spec_of(name, kind="text"):
    spec = BackboneSpec.find(kind, BackboneSettings(**{kind: str(name)}))
    return replace(spec, reading=READING if kind == "text" else {"whole": True})


@pytest.fixture(scope="module")
def deep(tiny, tmp_path_factory):
    """A sentence-transformers folder of four layers, whose weights are large enough to matter."""
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel

    folder = shutil.copytree(tiny["text"], tmp_path_factory.mktemp("deep") / "model")
    config = BertConfig.from_pretrained(folder, num_hidden_layers=4, initializer_range=0.1)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        BertModel(config).save_pretrained(folder)
    SentenceTransformer(str(folder), device="cpu").save(str(folder / "st"), create_model_card=False)
    return folder / "st"


def changed(folder, to, file, change):
    path = shutil.copytree(folder, to / "copy") / file
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    return to / "copy"


def both(folder):
    own, library = spec_of(folder).load("cpu", False), SentenceBackbone(folder, "cpu", READING)
    library.probe = library.probed()
    assert isinstance(own, BertBackbone)
    return own, library


def assert_same_vectors(own, library):
    (found, faults), (expected, expected_faults) = own.embed(TEXTS), library.embed(TEXTS)
    assert np.allclose(found, expected, atol=1e-5) and faults == expected_faults
    assert np.allclose(own.probe, library.probe, atol=1e-5) and own.unknown == library.unknown


@pytest.mark.parametrize(
    ("file", "change", "step"),
    [
        ("config.json", {}, 1),
        ("config.json", {"layer_norm_eps": 0.1}, 8),  # padded, as on a GPU
        ("1_Pooling/config.json", {"pooling_mode": "cls"}, 1),
        ("sentence_bert_config.json", {"max_seq_length": 20}, 8),
    ],
)
def test_it_gives_the_vectors_and_gradients_of_the_library(
    deep, tmp_path, monkeypatch, file, change, step
):
    monkeypatch.setitem(bert._LENGTH_STEP, "cpu", step)
    own, library = both(changed(deep, tmp_path, file, change))
    assert_same_vectors(own, library)
    for backbone in own, library:
        backbone(TEXTS[:9])[:, 0].sum().backward()
    pairs = zip(own.named_parameters(), library.named_parameters(), strict=True)
    for (name, one), (expected, other) in pairs:
        assert name == expected and one.requires_grad == other.requires_grad
        torch.testing.assert_close(one.grad, other.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", [DEFAULTS["text"], MULTILINGUAL])
def test_so_do_the_defaults_and_fast_types_stay_near(name):
    spec = spec_of(name)
    own, library = both(spec.folder)
    assert_same_vectors(own, library)
    fast = spec.load("cpu")
    assert fast.embeds_in == getattr(torch, [*fast_types("cpu"), "float32"][0])
    assert (fast.embed(TEXTS)[0] * own.embed(TEXTS)[0]).sum(1).mean() > 0.99


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("config.json", {"hidden_act": "relu"}),
        ("config.json", {"model_type": "roberta"}),
        ("tokenizer_config.json", {"do_lower_case": False}),
        ("1_Pooling/config.json", {"pooling_mode": "max"}),
        ("1_Pooling/config.json", {"include_prompt": False}),
        ("sentence_bert_config.json", {"some_later_setting": 1}),
    ],
)
def test_any_other_model_is_left_to_the_library(deep, tmp_path, file, change):
    assert BertFiles.of(changed(deep, tmp_path, file, change)) is None


def test_it_imports_no_transformers(tiny):
    code = (
        "import sys; from mdrl_scale.backbone import BackboneSpec, cleaning\n"
        "from mdrl_scale.config import BackboneSettings\n"
        "assert 'torch' not in sys.modules\n"
        "BackboneSpec.find('text', BackboneSettings(text=sys.argv[1])).load('cpu').embed(['fee'])\n"
        "assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tiny["text"]], check=True)


@needs_int8
def test_int8_is_near_the_product_whatever_each_rows_scale():
    random = torch.Generator().manual_seed(0)
    weight, rows = torch.randn(48, 96, generator=random), torch.randn(2, 5, 96, generator=random)
    rows *= torch.tensor([1e-6, 1e-2, 1, 1e4, 0])[:, None]
    layer = Linear(nn.Parameter(weight), None)
    layer.multiply_in(torch.int8, torch.float32)
    with torch.no_grad():
        found, expected = layer(rows), rows @ weight.T
    assert ((found - expected).norm(dim=2) <= 0.03 * expected.norm(dim=2)).all()
    assert not torch.allclose(found, expected, rtol=1e-4)


@needs_int8
def test_int8_depends_on_neither_the_batch_nor_the_threads(deep, monkeypatch):
    monkeypatch.setitem(text._TOKENS_AT_ONCE, "cpu", 40)
    backbone, threads = spec_of(deep).load("cpu"), torch.get_num_threads()
    alone = np.vstack([backbone.embed([cell])[0] for cell in TEXTS])
    try:
        torch.set_num_threads(3)
        assert np.allclose(backbone.embed(TEXTS)[0], alone, atol=1e-5)
        assert backbone.embeds_in == torch.int8 and torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)


def test_float32_serves_the_setting_and_old_models(deep):
    spec = spec_of(deep)
    assert spec.load("cpu", mixed_precision=False).embeds_in == torch.float32
    assert replace(spec, reading={}).load("cpu").embeds_in == torch.float32


@pytest.mark.parametrize("kind", CELLS)
def test_bfloat16_serves_a_model_that_int8_moves_too_far(tiny, deep, kind, monkeypatch):
    monkeypatch.setattr(base, "fast_types", lambda device: ["int8", "bfloat16"])
    monkeypatch.setattr(base, "_MOST_ROUNDING", 1e-5)
    monkeypatch.setitem(bert._LENGTH_STEP, "cpu", 8)  # these two as on a GPU
    monkeypatch.setitem(bert._ATTENTION_IN_FLOAT32, "cpu", False)
    spec, cells = spec_of(deep if kind == "text" else tiny["image"], kind), CELLS[kind][:9]
    narrow, exact = spec.load("cpu"), spec.load("cpu", mixed_precision=False)
    assert narrow.embeds_in == narrow.trains_in == torch.bfloat16
    assert 0 < np.linalg.norm(narrow.embed(cells)[0] - exact.embed(cells)[0], axis=1).max() < 0.03
    gradients = []
    for backbone in narrow, exact:
        backbone(cells)[:, 0].sum().backward()
        found = [one.grad.ravel() for one in backbone.parameters() if one.grad is not None]
        gradients.append(torch.cat(found))
    assert (gradients[0] - gradients[1]).norm() < 0.05 * gradients[1].norm()


def test_tuning_leaves_the_lower_half(deep):
    body, label, _ = texts(60)
    settings = {"text": str(deep), "tune": True, "steps": 2}
    model = MDRLClassifier(effort="fast", backbone=settings).fit(body, label)
    (spec,) = model.model_.featuriser.embedders.values()
    assert {name.split(".layer.")[1][0] for name in spec.tuned} == {"2", "3"}


def test_vectors_follow_the_weights_after_a_step(deep):
    spec = spec_of(deep)
    backbone = spec.load("cpu")
    before = backbone.embed(TEXTS)[0]
    backbone(TEXTS[:9])[:, 0].sum().backward()
    torch.optim.AdamW(backbone.parameters(), 0.01, fused=True).step()
    after, stored = backbone.embed(TEXTS)[0], replace(spec, tuned=backbone.tuned_weights())
    assert np.allclose(after, stored.load("cpu").embed(TEXTS)[0], atol=1e-5)
    assert not np.allclose(after, before, atol=1e-2)


@pytest.mark.parametrize(
    ("kind", "part", "passes"),
    [("text", "layer.3", 1.25), ("text", "", 2), ("image", "", 2), ("library", "layer.3", 2)],
)
def test_versions_are_side_by_side_and_share_frozen_layers(
    tiny, deep, tmp_path, kind, part, passes
):
    folder = tiny["image"] if kind == "image" else deep
    if kind == "library":
        kind, folder = "text", changed(deep, tmp_path, "config.json", {"hidden_act": "relu"})
    frozen, cells = spec_of(folder, kind), [EMPTY, *CELLS[kind]]
    weights = frozen.load("cpu").tuned_weights()
    spec = replace(frozen, tuned={k: 1.2 * v for k, v in weights.items() if part in k})
    found, faults = spec.load_versions("cpu").embed(cells)
    expected = [one.load("cpu").embed(cells)[0] for one in spec.versions]
    assert np.allclose(found, np.hstack(expected), atol=1e-5) and faults[0] == "empty"
    assert not np.allclose(*expected, atol=1e-3)
    costs = [one.load_versions("cpu", False).requires_grad_(False) for one in (frozen, spec)]
    assert costs[1].operations(cells) / costs[0].operations(cells) == pytest.approx(passes)


def test_pieces_are_prepared_while_a_gpu_works(monkeypatch):
    """The first piece ends only once the third is made, and no more than a few are waiting."""
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: None)
    monkeypatch.setattr(torch.cuda, "set_stream", lambda stream: None)
    made, third = [], threading.Event()

    def pieces():
        for number in range(20):
            made.append(number)
            if number == 2:
                third.set()
            yield number

    def run(number):
        assert third.wait(30) and len(made) <= number + 4
        return number

    assert workers.run_pieces(run, pieces(), "cuda") == list(range(20))


@pytest.mark.parametrize(("count", "pieces"), [(1, 1), (30, 2)])
def test_a_few_texts_take_one_thread_a_piece_and_get_the_same_vectors(deep, count, pieces):
    backbone, threads, seen = spec_of(deep).load("cpu"), torch.get_num_threads(), []
    pooled = backbone.pooled
    try:
        torch.set_num_threads(1)
        expected = backbone.embed(TEXTS[:count])[0]
        torch.set_num_threads(2)
        backbone.pooled = lambda inputs: seen.append(torch.get_num_threads()) or pooled(inputs)
        assert np.allclose(backbone.embed(TEXTS[:count])[0], expected, atol=1e-5)
        assert seen == [1] * pieces and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
