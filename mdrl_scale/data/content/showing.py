"""Turn a column's cells into the texts and thumbnails that pages show."""

import io
from collections.abc import Iterable
from typing import TYPE_CHECKING

from mdrl_scale.backbone.cells import Cell, Unreadable
from mdrl_scale.data.content.column import Content
from mdrl_scale.data.featuriser import Featuriser

if TYPE_CHECKING:
    from PIL.Image import Image


def shown_cells(
    content: Content,
    cells: Iterable[Cell],
    sides: Iterable[int],
    featuriser: Featuriser,
    quality: int = 80,
) -> list[str | bytes | None]:
    """Return each cell's `Modality.show`: a text, a JPEG of at most its side in pixels, or None."""
    embedder = featuriser.embedders.get(content.name)
    reading = embedder.reading if embedder else {}

    def shown(cell: Cell, side: int) -> str | bytes | None:
        found = None if isinstance(cell, Unreadable) else content.modality.show(cell, side, reading)
        return found if isinstance(found, str | None) else thumbnail(found, side, quality)

    return list(map(shown, cells, sides))


def thumbnail(image: "Image", side: int, quality: int) -> bytes:
    """Return a small JPEG, encoded anew so that nothing but pixels comes from the user's file."""
    image, buffer = image.convert("RGB"), io.BytesIO()  # a copy, in a mode that JPEG has
    image.thumbnail((side, side))
    image.info.clear()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
