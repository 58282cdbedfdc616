"""Small copies of a user's images, to put in a page."""

import io
from typing import TYPE_CHECKING

from mdrl_scale.backbone.cells import Cell, Unreadable
from mdrl_scale.store import Bundle

if TYPE_CHECKING:
    from mdrl_scale.data.dataset import Dataset


def readings_of(data: "Dataset") -> dict[str, Bundle]:
    """Return the `reading` of each embedded column, by its name."""
    return {part.name: part.backbone.reading for part in getattr(data.featuriser, "parts", ())}


def thumbnail(
    cell: Cell, side: int, quality: int = 80, reading: Bundle | None = None
) -> bytes | None:
    """Return a JPEG, encoded anew so that nothing but pixels comes from the user's file.

    With its column's `reading`, a deep image is as bright as the backbone sees it.
    """
    from mdrl_scale.backbone.pictures import READING, decode

    image, buffer = decode(cell, side, reading or READING), io.BytesIO()
    if isinstance(image, Unreadable):
        return None
    image.thumbnail((side, side))
    image.info.clear()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
