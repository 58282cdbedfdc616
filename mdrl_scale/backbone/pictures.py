"""Decode an image as a viewer would show it: upright, in 8-bit RGB, and with no clear parts."""

import io
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from mdrl_scale.backbone.cells import EMPTY, TOO_LARGE, Cell, FileSpan, Unreadable
from mdrl_scale.backbone.deep_files import MOST_PIXELS, read_deep
from mdrl_scale.backbone.depth import Limits, in_8_bits, limits_of
from mdrl_scale.backbone.ground import WHITE, ground_of
from mdrl_scale.store import Bundle

# The `reading` of a column with no deep image. One with some also has their "scale". A model of
# format 2 or older has an empty one: a centre crop, a white ground, and a guess of each depth.
READING: Bundle = {"whole": True}

DECODED_SIDE = 512  # the least to which a large JPEG is reduced for a backbone

# Pillow would hand some other formats, such as EPS, to an outside program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
_MOST_ASPECT = 8  # a model that scales the short side would blow a thin strip up
_LEAST_CROP = 0.6  # of the area

T = TypeVar("T")
_Opened = Image.Image | np.ndarray  # an array is deep, and is height × width × channels


def decode(cell: Cell, side: int, reading: Bundle = READING) -> Image.Image | Unreadable:
    """Return the image in RGB. A large JPEG comes smaller, though with no side below `side`."""

    def shown(opened: _Opened) -> Image.Image:
        if isinstance(opened, np.ndarray):
            image = _from_array(in_8_bits(opened, reading.get("scale")))
        else:
            image = _with_guessed_depth(ImageOps.exif_transpose(opened))
        if image.has_transparency_data:
            image = image.convert("RGBA")
            ground = Image.new("RGBA", image.size, ground_of(image) if reading else WHITE)
            image = Image.alpha_composite(ground, image)
        most = _MOST_ASPECT * min(image.size)
        return image.convert("RGB").resize((min(image.width, most), min(image.height, most)))

    return _with_opened(cell, shown, side, keep_depth=bool(reading))


def deep_limits(cell: Cell) -> Limits | None:
    """Return the limits of a deep image's values, or None for any other cell."""
    found = _with_opened(cell, lambda one: limits_of(one) if isinstance(one, np.ndarray) else None)
    return None if isinstance(found, Unreadable) else found


def pixel_bytes(cell: Cell) -> bytes | Unreadable:
    """Return bytes that are equal only for images with the same pixels."""

    def as_bytes(opened: _Opened) -> bytes:
        if not isinstance(opened, np.ndarray):
            mode = "RGBA" if opened.has_transparency_data else "RGB"
            opened = np.asarray(ImageOps.exif_transpose(opened).convert(mode))
        return f"{opened.dtype}{opened.shape}".encode() + opened.tobytes()

    return _with_opened(cell, as_bytes)


def augmented(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Return a random crop, mirrored half of the time."""
    size = np.array(image.size)
    sides = size * np.sqrt(random.uniform(_LEAST_CROP, 1, 2))
    corner = random.random(2) * (size - sides)
    image = image.resize(image.size, box=(*corner, *np.minimum(corner + sides, size)))
    return ImageOps.mirror(image) if random.random() < 0.5 else image


def _with_opened(
    cell: Cell, work: Callable[[_Opened], T], side: int = 1, keep_depth: bool = True
) -> T | Unreadable:
    """Return the result of `work`, or why there is none. Pillow finds damage only as it works."""
    try:
        opened = _opened(cell, side, keep_depth)
        return opened if isinstance(opened, Unreadable) else work(opened)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning, MemoryError):
        return TOO_LARGE
    except Image.UnidentifiedImageError:
        return Unreadable("not in a known image format")
    except ImportError:  # a fault of the installation, and not of this image
        raise
    except Exception:  # decoders raise many kinds
        return Unreadable("truncated or damaged")


def _opened(cell: Cell, side: int, keep_depth: bool) -> _Opened | Unreadable:
    cell = cell.read() if isinstance(cell, FileSpan) else cell
    if isinstance(cell, Unreadable):
        return cell
    if isinstance(cell, np.ndarray):
        is_deep = cell.dtype not in (np.uint8, bool) and (keep_depth or cell.shape[2] > 1)
        return cell if is_deep else _from_array(cell)
    if isinstance(cell, bytes):
        if not cell:
            return EMPTY
        if keep_depth and (deep := read_deep(cell)) is not None:
            return deep
        Image.init()
        cell = Image.open(io.BytesIO(cell), formats=[f for f in _FORMATS if f in Image.OPEN])
        cell.draft(None, (side, side))
    if cell.width * cell.height > MOST_PIXELS:
        return TOO_LARGE
    if keep_depth and _is_deep(cell):
        return np.asarray(ImageOps.exif_transpose(cell))[..., None]
    return cell


def _from_array(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _with_guessed_depth(image: Image.Image) -> Image.Image:
    """Scale a deep image as for an empty `reading`. `convert` would clip it at 255."""
    if not _is_deep(image):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32))
    top = next((top for top in (1, 255, 4095, 65535) if values.max() <= top), values.max())
    return Image.fromarray((values.clip(0) * 255 / top).round().astype(np.uint8))
