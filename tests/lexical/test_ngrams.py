"""Words and character n-grams, beside scikit-learn's, and the mean of a backbone's tokens."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from mdrl_scale.lexical.hashing import hash_terms
from mdrl_scale.lexical.ngrams import NGrams
from mdrl_scale.lexical.runs import runs_of
from mdrl_scale.lexical.tokens import TokenTable
from tests.support.content import texts

BODY = texts(60)[0]


def words_and_pairs(text):
    words = re.findall(r"\w+|\S", text)
    return [*words, *zip(["<start>", *words], words, strict=False)]


def four_grams(text):
    padded = (f" {word} " for word in text.split())
    return [word[n : n + 4] for word in padded for n in range(len(word) - 3)]


def test_with_all_axes_the_cosines_are_those_of_tf_idf():
    options = {"min_df": 2, "sublinear_tf": True, "smooth_idf": False}
    analysers = (lambda text: list(map(str, words_and_pairs(text)))), four_grams
    parts = [TfidfVectorizer(analyzer=one, **options).fit_transform(BODY) for one in analysers]
    expected = sp.hstack(parts).toarray() / np.sqrt(2)
    vectors, known = NGrams.fit(BODY).embed(BODY)
    np.testing.assert_allclose(vectors @ vectors.T, expected @ expected.T, atol=2e-3)
    assert 0.7 < known.min() < known.max() <= 1


def test_long_lists_are_read_in_runs(monkeypatch):
    ngrams = NGrams.fit(BODY)
    whole = ngrams.embed(BODY)
    monkeypatch.setattr("mdrl_scale.lexical.runs._CHARACTERS", 100)
    assert len(list(runs_of(BODY))) > 10 and all(map(np.array_equal, ngrams.embed(BODY), whole))


def test_a_text_of_unknown_terms_has_no_vector():
    vectors, known = NGrams.fit(BODY).embed(["привет мир", "", "card привет"])
    assert not vectors[:2].any() and known[:2].tolist() == [0, 0] and 0 < known[2] < 0.5


@pytest.mark.parametrize("few", [[], ["alone"], ["one", "two"]])
def test_texts_that_share_no_terms_have_no_ngrams(few):
    assert NGrams.fit(few) is None


def test_a_script_without_spaces_is_read_by_its_characters():
    (words, starts), _ = hash_terms(["我的卡丢了", "丢了"])
    assert starts.tolist() == [0, 10, 14] and len(np.intersect1d(words[:10], words[10:])) == 3


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text(max_size=30), min_size=1, max_size=5))
def test_a_text_is_hashed_alike_beside_any_others(some):
    for kind, (hashes, starts) in enumerate(hash_terms(some)):
        for text, own in zip(some, np.split(hashes, starts[1:-1]), strict=True):
            assert own.tolist() == hash_terms([text])[kind][0].tolist()


def test_tokens_have_the_vectors_of_the_backbones_first_layer(tiny):
    from transformers import AutoModel, AutoTokenizer

    table = AutoModel.from_pretrained(tiny["text"]).get_input_embeddings().weight.detach().numpy()
    ids = AutoTokenizer.from_pretrained(tiny["text"])(BODY[0], add_special_tokens=False).input_ids
    expected = (table - table.mean(axis=0))[ids].sum(axis=0)
    found, firsts, counts = TokenTable.load(Path(tiny["text"])).embed([BODY[0], ""])
    assert counts.tolist() == [len(ids), 0]
    assert (firsts - 1).tolist() == [[*ids, *[-1] * (32 - len(ids))], [-1] * 32]
    np.testing.assert_allclose(
        found, [expected / np.linalg.norm(expected), 0 * expected], atol=1e-6
    )
