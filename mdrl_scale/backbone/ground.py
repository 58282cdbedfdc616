"""Choose what lies behind the clear parts of an image, so that its shapes stay visible."""

import numpy as np
from PIL import Image, ImageFilter

WHITE = (255, 255, 255)
_GROUNDS = (WHITE, (128, 128, 128), (0, 0, 0), (64, 128, 255))  # in the order of choice
_LEAST_CONTRAST = 48  # levels, in any channel
_MOST_HIDDEN = 0.05  # of the outline
_SIDE = 128


def ground_of(image: Image.Image) -> tuple[int, int, int]:
    """Return the first colour against which nearly all of an RGBA image's outline shows."""
    small = image.resize((min(image.width, _SIDE), min(image.height, _SIDE)), Image.Resampling.BOX)
    pixels = np.asarray(small, np.int32)
    outline = pixels[..., 3] - np.asarray(small.getchannel("A").filter(ImageFilter.MinFilter(5)))
    hidden = [
        outline[np.abs(pixels[..., :3] - ground).max(axis=2) < _LEAST_CONTRAST].sum()
        for ground in _GROUNDS
    ]
    return _GROUNDS[int(np.argmin(np.maximum(hidden, _MOST_HIDDEN * outline.sum())))]
