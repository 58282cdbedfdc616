"""The backbone sees a text's content, and what it cannot read is counted and never accepted."""

import json
import shutil

import numpy as np
import pytest

from mdrl_scale.backbone.prefixes import prefix_of
from mdrl_scale.config import Config
from mdrl_scale.config.backbone import DEFAULTS, MULTILINGUAL
from mdrl_scale.data.content.embed import backbone_of, embed_content
from mdrl_scale.data.text.survey import survey_texts
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.content import NOTICE, texts, write_table
from tests.support.labelling import predictions, task

BODY, LABEL, TRUTH = texts(90, per_class=12)
OPEN = [row for row, label in enumerate(LABEL) if label is None]
THAI = "ฉันยังไม่ได้รับ พัสดุ"
FOREIGN = {
    "de": ["Wo bleibt mein Paket?", "Ich habe mein Passwort vergessen", "Die Rechnung ist falsch"],
    "th": [THAI, "ลืมรหัสผ่าน", "ใบแจ้งหนี้ผิด"],
}


def embedded(column, backbone, labels=LABEL, **settings):
    data = dataset_from_arrays(list(column), labels and np.array(labels, object))
    return embed_content(data, Config.from_dict({"backbone": backbone, **settings}), Job())


def vectors(column, backbone, labels=LABEL):
    return embedded(column, backbone, labels).features[:]


def test_markup_and_notices_change_no_vector_also_of_new_rows(tiny):
    page = "<html><head><style>" + ".a{margin:0}" * 300 + "</style></head><p>{}</p></html>"
    column = [
        (text, f"{NOTICE * 12} {text}", page.replace("{}", text))[n // 3 % 3]
        for n, text in enumerate(BODY)
    ]
    data, bare = embedded(column, tiny), vectors(BODY, tiny)
    assert np.allclose(data.features[:], bare, atol=1e-5)
    stored = type(data.featuriser).from_state(data.featuriser.state())
    assert np.allclose(stored.transform([f"{BODY[0]} {NOTICE}"])[:], bare[:1], atol=1e-5)
    assert not np.allclose(vectors(column, tiny | {"clean_text": False})[3], bare[3], atol=1e-2)


def test_a_template_that_goes_with_a_class_is_read(tiny):
    template = "please credit my account today about the card payment again " * 4
    column = [template * (kind == "bank") + text for text, kind in zip(BODY, TRUTH, strict=True)]
    as_it_is = vectors(column, tiny | {"clean_text": False})
    assert np.allclose(vectors(column, tiny), as_it_is, atol=1e-5)
    assert np.allclose(vectors(column, tiny, None), vectors(BODY, tiny), atol=1e-5)


@pytest.mark.parametrize("labelled", [3, 6, 9, 36])
def test_more_labels_embed_nothing_again(tiny, labelled):
    column = [f"{NOTICE * (n % 2 == 0)} {text}" for n, text in enumerate(BODY)]
    labels = [str(kind) if n < labelled else None for n, kind in enumerate(TRUTH)]
    assert embedded(column, tiny, labels).backbones == embedded(column, tiny, None).backbones


def test_the_english_default_reads_no_other_script(tiny, tmp_path, monkeypatch):
    """Its vocabulary has the Cyrillic letters, which make a vector that means nothing."""
    from transformers import AutoTokenizer

    folder, russian = shutil.copytree(tiny["text"], tmp_path / "spelling"), "где посылка"
    words = list(AutoTokenizer.from_pretrained(folder).get_vocab().items())
    letters = ["г", "п", *(f"##{letter}" for letter in "деосылка")]
    vocabulary = {letters.pop() if n > 4 and letters else w: n for w, n in words}
    type(AutoTokenizer.from_pretrained(folder))(vocabulary).save_pretrained(folder)
    monkeypatch.setitem(DEFAULTS, "text", str(folder))
    column = [russian, *(f"{text} soup card team" for text in BODY)]
    assert not embedded(column, {"text": str(folder)}, None).unreadable[0]
    data = embedded(column, {}, None)
    assert data.unreadable[0] and f"backbone.text={MULTILINGUAL}" in " ".join(data.notes)


def test_static_word_vectors_read_the_whole_text(tiny, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from transformers import AutoTokenizer

    words = StaticEmbedding(AutoTokenizer.from_pretrained(tiny["text"]), embedding_dim=16)
    model, column = SentenceTransformer(modules=[words]), [*BODY, "card " * 2000 + "soup " * 2000]
    model.save(str(tmp_path), create_model_card=False)
    found = vectors(column, {"text": str(tmp_path)}, None)
    assert np.allclose(found, model.encode(column, normalize_embeddings=True), atol=1e-4)


def test_a_long_text_is_the_mean_of_its_windows(tiny):
    windows = ["card " * 400, "soup " * 400, "team " * 400]
    found = vectors(["".join(windows), *windows], tiny, None)
    mean = found[1:].sum(0) / np.linalg.norm(found[1:].sum(0))
    assert np.allclose(found[0], mean, atol=1e-3) and not np.allclose(found[0], found[1], atol=1e-2)


@pytest.mark.parametrize("word", ["card ", "card.", "card" + " " * 40])
def test_every_token_is_in_one_window_that_fits(tiny, word):
    backbone = backbone_of(embedded(BODY, tiny), "text").load("cpu")
    text = "soup " * 700 + word * 1500
    ids = np.concatenate([inputs["tokens"][0] for _, inputs in backbone.pieces([text])])
    soup, card = map(backbone.tokenizer.token_to_id, ["soup", "card"])
    assert (ids == soup).sum() == 700 and (ids == card).sum() == 1500


@pytest.fixture(scope="module")
def partly_read(tiny, tmp_path_factory):
    folder, body = tmp_path_factory.mktemp("partly"), list(BODY)
    body[OPEN[0]], body[OPEN[1]] = THAI, "<div><style>p{}</style></div>"
    body[OPEN[2]] = f"{BODY[OPEN[2]]} " * 8
    data = {"path": write_table(folder / "rows.parquet", body=body, label=LABEL), "label": "label"}
    short = shutil.copytree(tiny["text"], folder / "short") / "tokenizer_config.json"
    short.write_text(json.dumps(json.loads(short.read_text()) | {"model_max_length": 9}))
    backbone = tiny | {"text": str(short.parent), "max_tokens": 16}
    return folder, data, {"backbone": backbone, "accept": {"precision": 0.7}}


def test_what_was_not_read_is_counted_and_never_accepted(partly_read):
    folder, data, settings = partly_read
    ran = task(folder / "run", data=data, **settings)
    again = task(folder / "new", task="predict", model=str(folder / "run"), data=data)
    for output in "run", "new":
        found = predictions(folder / output)
        assert not found["accept"][OPEN[:3]].any() and found["accept"][OPEN[3:]].mean() > 0.7
        assert found["source"][OPEN[:3]].tolist() == ["unreached", "unreached", "predicted"]
        assert found["label"][OPEN[2]] == TRUTH[OPEN[2]]
    said = json.dumps(ran["warnings"])
    assert f"{OPEN[0]} is in letters that the backbone does not know" in said
    assert f"{OPEN[1]} is only markup" in said and f"was read. By id: {OPEN[2]}." in said
    assert "backbone.max_tokens" in json.dumps(again["warnings"])


def test_the_advice_on_long_texts_works(partly_read):
    folder, data, settings = partly_read
    settings = settings | {"backbone": settings["backbone"] | {"max_tokens": 2000}}
    assert "max_tokens" not in json.dumps(task(folder / "more", data=data, **settings)["warnings"])
    assert predictions(folder / "more")["accept"][OPEN[2]]


def test_a_column_in_an_unknown_script_is_refused(tiny):
    with pytest.raises(InputError, match=f"does not know.* backbone.text={MULTILINGUAL} "):
        embedded([f"{THAI} {n}" for n in range(90)], tiny)


@pytest.mark.parametrize(
    ("column", "english"),
    [
        (BODY, True),
        (["Bosch GSR 12V drill", "AMZN Mktp US*2K4", "u ok? c u l8r", "Nike Air Max", "17"], True),
        (FOREIGN["de"], False),
        ([f"<p class='the main text of the page'>{text}</p>" for text in FOREIGN["th"]], False),
        (BODY[:15] + FOREIGN["th"], False),
    ],
    ids=["english", "codes", "german", "thai", "mixed"],
)
def test_the_language_is_told(column, english):
    data = dataset_from_arrays(column)
    assert survey_texts(data.content[0], data, Config().backbone).is_english == english


@pytest.mark.parametrize(
    ("name", "files", "prefix"),
    [
        ("intfloat/multilingual-e5-large", {}, "query: "),
        ("intfloat/multilingual-e5-large-instruct", {}, ""),
        ("nomic-ai/nomic-embed-text-v1.5", {}, "classification: "),
        (DEFAULTS["text"], {"README.md": "# Better than e5-small"}, ""),
        (None, {"README.md": "---\n- name: e5-base-v2\n---\n"}, "query: "),
        (
            None,
            {"config_sentence_transformers.json": '{"prompts":{"Classification":"c: "}}'},
            "c: ",
        ),
    ],
)
def test_the_prefix_that_a_model_asks_for(tmp_path, name, files, prefix):
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    assert prefix_of(name or str(tmp_path), tmp_path) == prefix


def test_the_prefix_comes_before_each_text(tiny, tmp_path):
    e5 = tiny | {"text": str(shutil.copytree(tiny["text"], tmp_path / "e5-small-v2"))}
    typed = vectors([f"query: {text}" for text in BODY], tiny)
    assert np.allclose(vectors(BODY, e5), typed, atol=1e-5)
    assert np.allclose(vectors(BODY, e5 | {"prefix": ""}), vectors(BODY, tiny), atol=1e-5)


@pytest.mark.slow
def test_other_languages_get_the_multilingual_backbone():
    english = ["My parcel has not come", "I forgot my password", "The invoice is wrong"]
    data = embedded([*english, *FOREIGN["de"], *FOREIGN["th"]], {}, None)
    assert backbone_of(data, "text").name == MULTILINGUAL
    found = data.features[:]
    assert (found[3:] @ found[:3].T).argmax(1).tolist() == [0, 1, 2] * 2


@pytest.mark.slow
def test_e5_gives_what_its_card_shows():
    from sentence_transformers import SentenceTransformer

    name = "intfloat/e5-small-v2"
    found = embedded(BODY[:5], {"text": name}, None, trainer={"mixed_precision": False}).features[:]
    expected = SentenceTransformer(name, device="cpu").encode([f"query: {t}" for t in BODY[:5]])
    assert np.allclose(found, expected, atol=1e-5)
