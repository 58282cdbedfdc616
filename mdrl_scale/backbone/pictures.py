"""Decode an image as a viewer would show it: upright, in RGB, and on white."""

import io

import numpy as np
from PIL import Image, ImageOps

from mdrl_scale.backbone.cells import EMPTY, TOO_LARGE, Cell, FileSpan, Unreadable

# Pillow would hand some other formats, such as EPS, to an outside program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
_MOST_PIXELS = 80_000_000
_MOST_ASPECT = 8  # a model that scales the short side would blow a thin strip up
_LEAST_CROP = 0.6  # of the area


def decode(cell: Cell, side: int) -> Image.Image | Unreadable:
    """A large JPEG comes at a fraction of its size, though with no side below `side`."""
    cell = cell.read() if isinstance(cell, FileSpan) else cell
    if isinstance(cell, Unreadable):
        return cell
    if cell == b"":
        return EMPTY
    try:
        if isinstance(cell, bytes):
            Image.init()
            cell = Image.open(io.BytesIO(cell), formats=[f for f in _FORMATS if f in Image.OPEN])
            cell.draft(None, (side, side))
        if cell.width * cell.height > _MOST_PIXELS:
            return TOO_LARGE
        image = _in_rgb(ImageOps.exif_transpose(cell))
        most = _MOST_ASPECT * min(image.size)
        return image.resize((min(image.width, most), min(image.height, most)))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning, MemoryError):
        return TOO_LARGE
    except Image.UnidentifiedImageError:
        return Unreadable("not in a known image format")
    except Exception:  # decoders raise many kinds
        return Unreadable("truncated or damaged")


def augmented(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A random crop, mirrored half of the time."""
    size = np.array(image.size)
    sides = size * np.sqrt(random.uniform(_LEAST_CROP, 1, 2))
    corner = random.random(2) * (size - sides)
    image = image.resize(image.size, box=(*corner, *np.minimum(corner + sides, size)))
    return ImageOps.mirror(image) if random.random() < 0.5 else image


def _in_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32))
        top = next((top for top in (1, 255, 4095, 65535) if values.max() <= top), values.max())
        image = Image.fromarray((values.clip(0) * 255 / top).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
