"""What is taken out of a text before its backbone reads it: markup, and shared notices."""

import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdrl_scale.backbone.markup import without_markup
from mdrl_scale.backbone.notices import without_notices
from mdrl_scale.data.text.passages import likely_notices, shingles_of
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
        ("<nav><a>Home</a></nav><p>My card</p><footer>Terms</footer>", "My card"),
        ("<td class='cell wide' width=40>My card</td>", "My card"),
        ("Is </b> or <script> why my card fails?", "Is or script why my card fails?"),
        ("Hi,<br>if price<cost we lose", "Hi, if price<cost we lose"),
        ("![a card](https://a.org/b.png) for [me](https://a.org/?x=1)", "a card for me"),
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


def notices_of(column):
    return shingles_of(likely_notices(column))


def cleaned(column):
    notices = notices_of(column)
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
    assert len(notices_of(short)) == len(notices_of(rare)) == 0


def test_a_text_that_is_only_a_notice_is_read_whole():
    notices = notices_of([f"{NOTICE} {text}" for text in BODY])
    assert notices.dtype == np.uint64 and without_notices(f"{NOTICE} 17", notices) == f"{NOTICE} 17"


def passage(seed, words=40):
    return " ".join(f"w{n}" for n in np.random.default_rng(seed).integers(10_000, size=words))


@pytest.mark.parametrize(
    "form",
    [
        lambda n: f"{'ABCDE'[n % 5]}nn {'FGHIJKL'[n % 7]}ox, {passage(n % 6)} Order {n}",
        lambda n: f"{passage(n % 6)} {('thanks', 'any ideas', 'please help me')[n // 6 % 3]} {n}",
        lambda n: passage(n % 3).replace(passage(n % 3).split()[n // 3], "really"),
        lambda n: " ".join(passage(n // step % 9, 20) for step in (1, 2, 7)) + f" ticket {n}",
    ],
    ids=["templates", "copies with remarks", "copies with a slip", "stock sentences"],
)
def test_a_shared_passage_stays_where_it_is_the_content(form):
    column = [form(n) for n in range(90)]
    assert cleaned(column) == column
    assert cleaned([f"{NOTICE} {text}" for text in column]) == column


@pytest.mark.parametrize(
    "notice",
    [
        lambda n: passage(n % 5),
        lambda n: "CAUTION: This mail came from outside. " * (n % 2) * 3,
        lambda n: " ".join(passage(k, 12) for k in np.random.default_rng(n).permutation(20)[:9]),
    ],
    ids=["several", "short", "stock sentences"],
)
def test_other_notices_go(notice):
    assert cleaned([f"{notice(n)} {text}".strip() for n, text in enumerate(BODY)]) == BODY


@pytest.mark.parametrize(
    ("notice", "starts", "ends"),
    [
        (
            "本邮件及其附件含有保密信息。如果您错收了本邮件请立即通知发件人并删除本邮件。",
            "我的 请查 上周 关于",
            "发票 包裹 密码 退款",
        ),
        (
            "ข้อความนี้และเอกสารแนบทั้งหมดมีไว้สำหรับบุคคลที่ระบุชื่อข้างต้นเท่านั้น ",
            "วันนี้ฉันมีปัญหากับ ช่วยตรวจสอบ ยังไม่มีใครตอบเรื่อง",
            "ใบแจ้งหนี้ พัสดุ รหัสผ่าน การคืนเงิน คนส่งของ",
        ),
    ],
    ids=["chinese", "thai"],
)
def test_a_notice_goes_from_a_script_with_no_spaces(notice, starts, ends):
    column = [start + end for start in starts.split() for end in ends.split()]
    assert cleaned([notice + text for text in column]) == column
    assert cleaned([text + notice for text in column]) == column
