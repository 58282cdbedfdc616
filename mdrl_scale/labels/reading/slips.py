"""Find rare classes that are one typing slip from another, such as lakr for lark."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from mdrl_scale.text import listed

_MOST_WARNINGS = 5
_LONGEST = 120  # characters; longer labels are not typed by hand
_MOST_REPEATS = 9
_SEPARATORS = " _-.,;/'`"
_LETTERS = re.compile(r"[^\W\d_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SERIAL = re.compile(r"[ivx]+[abc]?|(.)\1*")  # as in stage IIIa and rating AAA


@dataclass(frozen=True)
class Spelling:
    text: str
    count: int  # of labels
    source: int  # the first column or file that has it


def slip_warnings(
    classes: Sequence[Spelling], where: Callable[[int], str]
) -> list[tuple[str, str]]:
    """Return a message and advice for each likely slip. `where` names a row that has a class."""
    slips, warnings = _find_slips(classes), []
    for slip, meant in slips[:_MOST_WARNINGS]:
        wrong, right = classes[slip], classes[meant]
        times = "only here" if wrong.count == 1 else f"only {wrong.count} times"
        warnings.append(
            (
                f"{where(slip)}: the label {wrong.text!r} is given {times}, and is one slip from "
                f"another class. Did you mean {right.text!r}?",
                "If so, correct it and run again. Until then it is a class of its own.",
            )
        )
    if more := slips[_MOST_WARNINGS:]:
        pairs = [f"{classes[slip].text} for {classes[meant].text}" for slip, meant in more]
        warnings.append((f"More labels may be slips: {listed(pairs)}.", "Check them too."))
    return warnings


def _find_slips(classes: Sequence[Spelling]) -> list[tuple[int, int]]:
    """Return the place in `classes` of each likely slip, with that of the class that was meant."""
    texts = [_lower(one.text) if len(one.text) <= _LONGEST else "" for one in classes]
    rare = [n for n, one in enumerate(classes) if one.count <= _MOST_REPEATS and texts[n]]
    if not rare:
        return []
    # Two texts are within one edit only if they are equal once each has lost at most a character.
    # Only a word or a separator may lose it, or a long series would be compared pair by pair.
    holders = defaultdict(list)
    for number, text in enumerate(texts):
        if text and (places := [n for word in _words(classes[number].text) for n in range(*word)]):
            places += [n for n, letter in enumerate(text) if letter in _SEPARATORS]
            for shorter in _shortened(text, places):
                holders[shorter].append(number)
    # Whether most classes have one label, leaving aside the pair in doubt.
    one_each = 2 * (sum(one.count == 1 for one in classes) - 2) >= len(classes) - 2
    slips = []
    for number in rare:
        keys = _shortened(texts[number], range(len(texts[number])))
        near = {other for key in keys for other in holders.get(key, ())}
        meant = [
            other
            for other in sorted(near)
            if _is_weaker(classes[number], classes[other], number > other, one_each)
            and _is_slip(classes[number].text, classes[other].text)
        ]
        if meant:
            slips.append((number, max(meant, key=lambda other: classes[other].count)))
    return sorted(slips, key=lambda pair: classes[pair[0]].count)


def _is_weaker(slip: Spelling, meant: Spelling, later: bool, one_each: bool) -> bool:
    """Tell whether `slip` is so much rarer or later than `meant` that it could be the mistake."""
    if slip.count**2 < meant.count:
        return True
    if slip.source > meant.source:
        return slip.count <= min(2, meant.count)
    if slip.count == meant.count == 1 and later:
        # Where one label a class is usual, only swapped letters tell a slip from cat and bat.
        return not one_each or sorted(_lower(slip.text)) == sorted(_lower(meant.text))
    return False


def _is_slip(typed: str, meant: str) -> bool:
    """Tell whether texts differ by one edit or swap, in a word and not in a code or a number."""
    one, other = _lower(typed), _lower(meant)
    start = shared_start(one, other)
    tail = shared_start(one[start:][::-1], other[start:][::-1])
    end = len(other) - tail
    added, removed = one[start : len(one) - tail], other[start:end]
    swapped = len(added) == 2 and added == removed[::-1]
    if one == other or not (swapped or max(len(added), len(removed)) == 1):
        return False
    words = list(_words(meant))
    if not (added + removed).strip(_SEPARATORS):  # red fox and red_fox, but not v1.5 or CD4-
        same_numbers = re.findall(r"\d+", one) == re.findall(r"\d+", other)
        return bool(words) and same_numbers and (tail > 0 or "-" not in added + removed)
    for first, last in words:
        if not removed and start in (first, last):  # larkk, but not lark2, lark+ or groupB
            hump = typed[start].isupper() and not meant[first:last].isupper() and start == last
            if (added.isalpha() or added == "?") and not hump:
                return True
        elif first <= start and end <= last:
            code = last - first == 3 and meant[first:last].isupper()  # AUS and AUT
            code |= end == last and added in "abcd" and removed in "abcd"  # typea and typeb
            return not (code and len(added) == len(removed) == 1)
    return False


def _words(text: str) -> Iterator[tuple[int, int]]:
    """Yield each word's start and end. Letters that number a series, such as III, are no word."""
    for run in _LETTERS.finditer(text):
        first = run.start()
        for part in _CAMEL_HUMP.split(run.group()):
            word = part.lower()
            # In Chinese, Japanese and Korean, one character changes the meaning.
            wide = any(unicodedata.east_asian_width(letter) == "W" for letter in word)
            if word == "no" or (len(word) > 2 and not wide and not _SERIAL.fullmatch(word)):
                yield first, first + len(part)
            first += len(part)


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """Count the items with which both sequences start."""
    most = min(len(one), len(other))
    return next((n for n in range(most) if one[n] != other[n]), most)


def _shortened(text: str, places: Iterable[int]) -> set[str]:
    """Return the text, and each form of it that lacks the character at one of the `places`."""
    return {text, *(text[:n] + text[n + 1 :] for n in places)}


def _lower(text: str) -> str:
    """Return the text in lower case and at the same length, which `str.lower` does not promise."""
    return "".join(letter.lower()[0] for letter in text)
