"""Numbers and users' text, made fit to show."""

import re
from typing import Any

from mdrl_scale.store.atomic import plain

ABSENT = "–"

# Control codes, line separators, overrides of text direction, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def known(metrics: dict[str, Any]) -> dict[str, Any]:
    """`metrics` in plain types, with no key whose value is null or not finite."""

    def pruned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: pruned(item) for key, item in value.items() if item is not None}
        return [pruned(item) for item in value] if isinstance(value, list) else value

    return pruned(plain(metrics))


def printable(text: object, most: int | None = None) -> str:
    """One line of at most `most` characters, in which control codes are spelt out."""
    line = _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], str(text))
    if most is None or len(line) <= most:
        return line
    tail = most // 3  # long names often differ only at their end
    return f"{line[: most - tail - 1]}…{line[len(line) - tail :]}"


def percent(share: Any) -> str:
    if not isinstance(share, int | float):
        return ABSENT
    if 0.9995 <= share < 1:
        return ">99.9%"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def number(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    if not isinstance(value, int | float):
        return ABSENT
    return f"{value:,.0f}" if isinstance(value, int) or 100 <= abs(value) < 1e12 else f"{value:.3g}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def device(metrics: dict[str, Any]) -> str:
    ranks = metrics.get("ranks", 1)
    return f"{metrics['device_name']}, {ranks:,} rank{'s' * (ranks > 1)}"
