from types import SimpleNamespace

import numpy as np

from mdrl_scale.cluster.telling import telling_words


def words_of(*groups):
    """Each group is one text, ten times."""
    texts = np.repeat(groups, 10)
    column = SimpleNamespace(kind="text", take=lambda rows: texts[rows].tolist())
    rows = np.arange(len(texts))
    return telling_words(SimpleNamespace(content=[column]), np.split(rows, len(groups)), rows)


def test_english_function_words_tell_nothing():
    found = words_of(
        "Why was I charged? I didn't", "My top-up hasn’t arrived", "<p>It's the PIN</p>"
    )
    assert found == [["charged"], ["arrived", "top"], ["pin"]]


def test_a_word_that_many_clusters_use_tells_nothing_in_any_language():
    found = words_of("wurde Karte", "wurde Geld", "wurde Konto", "Gebühr", "किताब")
    assert found == [["karte"], ["geld"], ["konto"], ["gebühr"], ["किताब"]]
