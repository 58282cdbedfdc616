"""What is taken out of a text before its backbone reads it: markup, and shared notices."""

import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdrl_scale.backbone.markup import without_markup
from mdrl_scale.backbone.notices import shared_shingles, without_notices
from tests.support.content import NOTICE, texts

BODY = texts(60)[0]


@pytest.mark.parametrize(
    ("marked", "seen"),
    [
        (
            "<!DOCTYPE html><html><head><title>Help</title><style>p{margin:0}</style></head>"
            "<body><!-- x --><p class='a'>My <b>c</b>ard</p><p>is&nbsp;lost</p>"
            "<script>if (a<b) go()</script></body></html>\nThanks",
            "Help My card is lost Thanks",
        ),
        ("one<br>two<BR/>three", "one two three"),
        ('<img src="data:image/png;base64,AAAA" alt="a café">', "a café"),
        ("Up 3% &lt;b&gt;today&lt;/b&gt; at AT&amp;T", "Up 3% today at AT&T"),
        ('<?xml version="1.0"?><t kind="fee"><b><![CDATA[too high]]></b></t>', "fee too high"),
        ('<log xmlns="urn:x"><event kind="login"></event></log>', "login"),
        ("<div>" * 400 + "deep" + "</div>" * 400, "deep"),
        ("<div><style>p{}</style></div>", ""),
        ("See " + "iVBORw0KGgo1" * 30, "See"),
    ],
    ids=lambda value: value[:12],
)
def test_markup_goes(marked, seen):
    assert without_markup(marked) == seen


@pytest.mark.parametrize(
    "text",
    [
        "if a < b and c > d",
        "From: Ann <ann@example.com>, <p.ng@example.com>",
        "List<int> of <MASK>\n  kept",
        "shop?id=1&copy=2&not=3",
        "ACGT" * 50,
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert without_markup(text) == text


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"<>/&;\0 é\x0b", "</p>", "<a b='", "<![", "<svg>", "&#0;"])))
def test_broken_markup_keeps_the_words_before_it(bits):
    assert without_markup("card " + "".join(bits)).startswith("card")


def cleaned(column):
    notices = shared_shingles(column)
    return [without_notices(text, notices) for text in column]


def test_a_notice_goes_wherever_it_stands_and_however_it_is_wrapped():
    forms = [
        lambda text, n: f"{NOTICE} {text}",
        lambda text, n: f"{text}\n{textwrap.fill(NOTICE.upper(), 30 + n)}",
        lambda text, n: text,
    ]
    assert cleaned([forms[n % 3](text, n) for n, text in enumerate(BODY)]) == BODY


def test_the_names_within_a_notice_and_a_common_first_word_stay():
    column = [
        f"{NOTICE.replace('the addressee', f'user{n}')} {'Who' if n % 2 else 'Where'} {text}"
        for n, text in enumerate(BODY)
    ]
    assert cleaned(column)[:2] == [f"user0 Where {BODY[0]}", f"user1 Who {BODY[1]}"]


def test_short_or_rare_passages_are_no_notice():
    short = [f"I have a problem with the {text}" for text in BODY]
    rare = [f"{NOTICE} {text}" if n < 4 else text for n, text in enumerate(BODY)]
    assert len(shared_shingles(short)) == len(shared_shingles(rare)) == 0


def test_a_text_that_is_only_a_notice_is_read_whole():
    notices = shared_shingles([f"{NOTICE} {text}" for text in BODY])
    assert notices.dtype == np.uint64 and without_notices(f"{NOTICE} 17", notices) == f"{NOTICE} 17"
