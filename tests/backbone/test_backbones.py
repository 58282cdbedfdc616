"""Each backbone beside its own library, and what training needs of it."""

from pathlib import Path

import numpy as np
import pytest
import torch

from mdrl_scale.backbone import BackboneSpec, text
from mdrl_scale.backbone.cells import EMPTY, stand_in
from mdrl_scale.backbone.sentence import SentenceBackbone
from mdrl_scale.config import BackboneSettings
from mdrl_scale.config.backbone import DEFAULTS
from tests.support.content import COLOURS, encoded, picture, texts

PICTURES = [picture(colour, seed) for seed in range(3) for colour in COLOURS]
CELLS = {"text": texts(30)[0], "image": [encoded(one) for one in PICTURES]}


def load(kind, **settings):
    return BackboneSpec.find(kind, BackboneSettings(**settings)).load("cpu")


def by_library(folder):
    return SentenceBackbone(Path(folder), "cpu", {})


@pytest.mark.slow
def test_the_default_text_backbone_gives_what_sentence_transformers_gives():
    from sentence_transformers import SentenceTransformer

    cells = [*CELLS["text"], "word " * 5000, "Où est ma carte ? 卡在哪里", "?"]
    expected = SentenceTransformer(DEFAULTS["text"], device="cpu").encode(cells)
    assert np.allclose(load("text").embed(cells)[0], expected, atol=1e-5)


@pytest.mark.slow
def test_the_default_image_backbone_gives_what_transformers_gives():
    from transformers import AutoImageProcessor, AutoModel

    pixels = AutoImageProcessor.from_pretrained(DEFAULTS["image"])(
        PICTURES[:2], return_tensors="pt"
    )
    with torch.no_grad():
        pooled = AutoModel.from_pretrained(DEFAULTS["image"])(**pixels).pooler_output
    expected = torch.nn.functional.normalize(pooled).numpy()
    assert np.allclose(load("image").embed(CELLS["image"][:2])[0], expected, atol=1e-4)


@pytest.mark.parametrize("kind", CELLS)
def test_a_vector_does_not_depend_on_the_other_cells(tiny, kind, monkeypatch):
    monkeypatch.setitem(text._TOKENS_AT_ONCE, "cpu", 40)
    backbone, cells = load(kind, **tiny), [*CELLS[kind][:5], EMPTY, *CELLS[kind][5:]]
    together, faults = backbone.embed(cells)
    alone = np.vstack([backbone.embed([cell])[0] for cell in cells])
    assert np.allclose(together, alone, atol=1e-5)
    assert np.allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)
    assert faults == {5: "empty"} and np.array_equal(together[5], stand_in(64))


def test_texts_of_like_length_go_together(tiny):
    cells = ["card " * 200, "soup", "team " * 200, "rice"] * 5
    masks = [inputs["attention_mask"] for _, inputs in by_library(tiny["text"]).pieces(cells)]
    assert len(masks) == 3 and all(mask.all() for mask in masks)


@pytest.mark.parametrize("kind", CELLS)
def test_a_large_batch_keeps_few_activations_and_has_the_same_gradient(tiny, kind, monkeypatch):
    monkeypatch.setitem(text._TOKENS_AT_ONCE, "cpu", 40)
    backbone, cells, found = load(kind, **tiny), CELLS[kind] * 4, []
    for kept in (1, 1000):
        backbone.kept_pieces, sizes = kept, []
        backbone.zero_grad()
        with torch.autograd.graph.saved_tensors_hooks(
            lambda tensor, sizes=sizes: sizes.append(tensor.numel()) or tensor,
            lambda tensor: tensor,
        ):
            vectors = backbone(cells, [[0, n] for n in range(len(cells))])
        vectors[:, 0].square().sum().backward()
        gradient = torch.cat([p.grad.ravel() for p in backbone.parameters() if p.grad is not None])
        found.append((sum(sizes), gradient))
    assert found[0][0] < found[1][0] / 3
    assert found[0][1].any() and torch.allclose(found[0][1], found[1][1], atol=1e-5)


def test_images_are_augmented_by_their_seed(tiny):
    backbone, cells = load("image", **tiny), CELLS["image"][:1] * 3
    with torch.no_grad():
        one, same, other = backbone(cells, [[1], [1], [2]])
        (plain,) = backbone(cells[:1])
    assert torch.allclose(one, same, atol=1e-6)
    assert not torch.allclose(one, other, atol=1e-4) and not torch.allclose(one, plain, atol=1e-4)


def test_a_smaller_image_size_costs_less(tiny):
    costs = [load("image", **tiny, image_size=side).operations(CELLS["image"]) for side in (32, 64)]
    assert 3.5 < costs[1] / costs[0] < 5


@pytest.mark.gpu
@pytest.mark.parametrize("kind", CELLS)
def test_bfloat16_on_a_real_gpu(tiny, kind, real_gpu):
    mixed = BackboneSpec.find(kind, BackboneSettings(**tiny)).load("cuda")
    assert (mixed.embeds_in == torch.bfloat16) == torch.cuda.is_bf16_supported(False)
    expected = load(kind, **tiny).embed(CELLS[kind])[0]
    assert np.allclose(mixed.embed(CELLS[kind])[0], expected, atol=5e-2)
