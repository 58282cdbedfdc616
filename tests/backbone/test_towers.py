"""Image backbones that also read text, and the phrases that a column's backbone embeds."""

import shutil
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageDraw

from mdrl_scale import MDRLClassifier
from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.config import BackboneSettings, Config, backbone
from mdrl_scale.data.content.embed import backbone_of, embed_content
from mdrl_scale.data.content.phrases import check_reads_text, class_phrases, embed_phrases
from mdrl_scale.errors import InputError
from mdrl_scale.labels.class_list import ClassList
from mdrl_scale.load.memory import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.content import COLOURS, WORDS, picture, texts

PICTURES = [picture(colour, seed).resize((32, 32)) for seed in range(6) for colour in COLOURS]
PHRASES = ["red card", "Bread soup cheese", "goal " * 30]
LISTED = ClassList(list(COLOURS), [""] * 3)


@pytest.fixture(scope="module", params=["CLIP", "Siglip"])
def towers(request, tmp_path_factory):
    """The folder of a tiny model with random weights."""
    family, folder = request.param, tmp_path_factory.mktemp("towers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *COLOURS, *chain(*WORDS.values())]
    inputs = ["input_ids", "attention_mask"][: 2 if family == "CLIP" else 1]
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocabulary, model_input_names=inputs).save_pretrained(folder)
    transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    both = {"hidden_size": 32, "intermediate_size": 32}
    both |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    config = getattr(transformers, f"{family}Config")(
        text_config={**both, **tokens, "vocab_size": len(words), "max_position_embeddings": 16},
        vision_config={**both, "image_size": 32, "patch_size": 8},
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def embedded(cells, class_list=None, **settings):
    config = Config.from_dict({"backbone": settings, "trainer": {"mixed_precision": False}})
    data = replace(dataset_from_arrays(cells), class_list=class_list)
    return embed_content(data, config, Job()), config


def test_images_and_phrases_get_the_vectors_that_transformers_gives(towers):
    data, config = embedded(PICTURES, image=towers)
    padded = {"padding": "max_length", "max_length": 16, "truncation": True}
    tokens = transformers.AutoTokenizer.from_pretrained(towers)(
        PHRASES, return_tensors="pt", **padded
    )
    pixels = transformers.AutoImageProcessor.from_pretrained(towers)(PICTURES, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(towers)(**tokens, **pixels)
    assert np.allclose(data.vectors["image"][0][:], expected.image_embeds, atol=1e-5)
    found = embed_phrases(data, "image", PHRASES, config, Job())
    assert np.allclose(found, expected.text_embeds, atol=1e-5)


def test_a_phrase_is_embedded_as_a_text_with_the_same_words(tiny):
    cells = texts(12)[0]
    data, config = embedded(cells, text=tiny["text"])
    found = embed_phrases(data, "text", cells[:3], config, Job())
    assert np.allclose(found, data.vectors["text"][0][:3], atol=1e-5)
    assert class_phrases(data, "text", ["lost_card", "fee"], ["", "A fee"]) == [
        "lost card",
        "A fee",
    ]


def test_a_backbone_that_reads_no_text_is_refused_before_it_embeds(tiny):
    data, config = embedded(PICTURES, LISTED, image=tiny["image"])
    assert embed_phrases(data, "image", PHRASES, config, Job()) is None
    with pytest.raises(InputError, match=r"reads no text.*Leave backbone\.image out"):
        check_reads_text(dataset_from_arrays(PICTURES), config, Job())
    with pytest.raises(InputError, match="no text or image"):
        check_reads_text(dataset_from_arrays(np.eye(5)), config, Job())


def test_listed_classes_choose_the_backbone_that_reads_them(towers, tiny, monkeypatch):
    monkeypatch.setattr(backbone, "IMAGE_AND_TEXT", towers)
    monkeypatch.setitem(backbone.DEFAULTS, "image", tiny["image"])
    assert backbone_of(embedded(PICTURES)[0], "image").name == tiny["image"]
    data, config = embedded(PICTURES, LISTED)
    assert backbone_of(data, "image").name == towers
    check_reads_text(data, config, Job())
    assert class_phrases(data, "image", ["SeaLake"], [""]) == ["a photo of Sea Lake."]


def test_a_copy_with_no_tokenizer_serves_for_images_alone(towers, tmp_path):
    copy = shutil.copytree(towers, tmp_path / "copy", ignore=shutil.ignore_patterns("tokenizer*"))
    data, config = embedded(PICTURES, image=str(copy))
    assert embed_phrases(data, "image", PHRASES, config, Job()) is None


def test_the_text_tower_is_not_tuned_or_stored(towers, tmp_path):
    labels = [*COLOURS] * 2 + [None] * 12
    settings = {"image": towers, "tune": True, "steps": 2}
    fitted = MDRLClassifier(backbone=settings, effort="fast").fit(PICTURES, labels)
    fitted.save(tmp_path / "model")
    stored = MDRLClassifier.load(tmp_path / "model")
    tuned = stored.model_.featuriser.embedders["image"].tuned
    assert tuned and all(name.startswith("model.vis") for name in tuned)
    assert np.allclose(stored.predict_proba(PICTURES), fitted.predict_proba(PICTURES))


def test_weights_that_were_stored_with_the_text_tower_still_load(towers):
    whole = transformers.AutoModel.from_pretrained(towers).state_dict()
    stored = {f"model.{name}": 1.5 * one.numpy() for name, one in whole.items()}
    own = {name: one for name, one in stored.items() if name.startswith("model.vis")}
    spec = BackboneSpec.find("image", BackboneSettings(image=towers))
    old, new = (replace(spec, tuned=one).load_versions("cpu") for one in (stored, own))
    assert np.array_equal(old.embed(PICTURES)[0], new.embed(PICTURES)[0])
    old.load_state_dict({name: torch.tensor(one) for name, one in stored.items()})  # a checkpoint


@pytest.mark.slow
def test_siglip_matches_drawn_shapes_with_their_names():
    names, images = ["a red circle", "a blue square", "a green triangle"], []
    for number in range(9):
        images.append(Image.new("RGB", (128, 128), "white"))
        circle, pen = (50 + 3 * number, 64, 30 + number), ImageDraw.Draw(images[-1])
        pen.regular_polygon(circle, [60, 4, 3][number % 3], fill=names[number % 3].split()[1])
    config = Config()
    data = replace(dataset_from_arrays(images), class_list=ClassList(names, [""] * 3))
    data = embed_content(data, config, Job())
    phrases = class_phrases(data, "image", names, [""] * 3)
    similarity = (
        data.vectors["image"][0][:] @ embed_phrases(data, "image", phrases, config, Job()).T
    )
    assert similarity.argmax(axis=1).tolist() == [0, 1, 2] * 3
