"""The text that a backbone reads. This imports no torch."""

from mdrl_scale.backbone.cells import ONLY_MARKUP, Cell, Unreadable
from mdrl_scale.backbone.markup import without_markup
from mdrl_scale.backbone.notices import without_notices
from mdrl_scale.store import Bundle


def cleaned(text: Cell, reading: Bundle) -> str | Unreadable:
    """Return a cell less the markup and the notices that `reading` skips, or why none is left."""
    if isinstance(text, Unreadable) or not reading.get("clean"):
        return text
    return without_notices(without_markup(text), reading["notices"]) or ONLY_MARKUP
