"""Small copies of a user's images, to put in a page."""

import io

from mdrl_scale.backbone.cells import Cell, Unreadable


def thumbnail(cell: Cell, side: int, quality: int = 80) -> bytes | None:
    """A JPEG, encoded anew so that nothing but pixels comes from the user's file."""
    from mdrl_scale.backbone.pictures import decode

    image, buffer = decode(cell, side), io.BytesIO()
    if isinstance(image, Unreadable):
        return None
    image.thumbnail((side, side))
    image.info.clear()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
