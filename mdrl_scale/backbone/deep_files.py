"""Read TIFF and PNG files of over 8 bits a channel. Pillow keeps only 8 of those in colour."""

import io

import numpy as np

from mdrl_scale.backbone.cells import TOO_LARGE, Unreadable

MOST_PIXELS = 80_000_000
ORIENTATION = 0x0112  # the tag, in EXIF and in TIFF
_GDAL_NO_DATA = 42113
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_deep(data: bytes) -> np.ndarray | Unreadable | None:
    """Return upright pixels as height × width × channels, or None for a file that Pillow reads."""
    if data.startswith(_TIFF):
        return _tiff(data)
    is_png = data.startswith(b"\x89PNG") and len(data) > 25
    return _png(data) if is_png and data[24] == 16 and data[25] else None  # its depth and colours


def _png(data: bytes) -> np.ndarray | Unreadable:
    import imagecodecs
    from PIL import Image

    image = Image.open(io.BytesIO(data), formats=["PNG"])
    if image.width * image.height > MOST_PIXELS:
        return TOO_LARGE
    return _upright(imagecodecs.png_decode(data), image.getexif().get(ORIENTATION, 1))


def _tiff(data: bytes) -> np.ndarray | Unreadable | None:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        is_rgb = page.photometric == tifffile.PHOTOMETRIC.RGB
        is_grey = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK
        is_deep = np.max(page.bitspersample) > 8 or page.dtype == np.int8  # Pillow drops the sign
        if not is_deep or not (is_rgb or is_grey):
            return None
        bands, colours = page.samplesperpixel, 3 if is_rgb or page.samplesperpixel == 3 else 1
        has_alpha = bands > colours and any(page.extrasamples[-1:])
        if is_grey and bands > colours + has_alpha:
            return Unreadable(f"an image of {bands} bands, where grey or RGB is read")
        if page.size > MOST_PIXELS * min(bands, 4):
            return TOO_LARGE
        pixels = page.asarray(maxworkers=1)
        pixels = np.moveaxis(pixels, page.axes.index("S"), -1) if bands > 1 else pixels[..., None]
        pixels = pixels[..., [*range(colours), *[bands - 1] * has_alpha]]
        if _GDAL_NO_DATA in page.tags:
            pixels = np.where(pixels == page.nodata, np.float32("nan"), pixels)
        return _upright(pixels, page.tags.valueof(ORIENTATION, 1))


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    pixels = pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
