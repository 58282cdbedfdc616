"""Map the values of deep images, which have 16 bits or more, to the 256 levels of a backbone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Knots (value, level), with straight lines between them.
Scale = Sequence[Sequence[float]]

_NO_DATA = (-9999, -32768)  # what maps and scanners write where they measured nothing
_LARGEST = 1e30  # and so is the end of a float's range
_STRAY_PIXELS = 0.01  # of an image
_STRAY_IMAGES = 0.1  # of a column
_LEAST_USUAL = 0.25  # of the whole span, below which the usual images would be too faint
_MEASURED_SIDE = 1024


class Limits(NamedTuple):
    """The lowest and highest value of an image, without and with its hot and dead pixels."""

    low: float
    high: float
    lowest: float
    highest: float


def limits_of(pixels: np.ndarray) -> Limits | None:
    """Return the limits of an array of height × width × channels, or None if it has no value."""
    from scipy.ndimage import maximum_filter, minimum_filter

    step = -(-max(pixels.shape[:2]) // _MEASURED_SIDE)
    values = _colours(pixels[::step, ::step])
    known = ~np.isnan(values)
    if not known.any():
        return None
    measured = values[known]
    low = np.quantile(measured, _STRAY_PIXELS, method="higher")
    high = np.quantile(measured, 1 - _STRAY_PIXELS, method="lower")
    # A spot of 3 × 3 pixels is content, however small a share of the image it is.
    darkest = maximum_filter(np.where(known, values, np.inf), (3, 3, 1), mode="mirror").min()
    brightest = minimum_filter(np.where(known, values, -np.inf), (3, 3, 1), mode="mirror").max()
    ends = sorted([min(low, darkest), max(high, brightest)])
    return Limits(*map(float, (*ends, measured.min(), measured.max())))


def fit_scale(limits: Sequence[Limits]) -> Scale:
    """Return one scale for the images that have these limits.

    It is linear, unless a few images reach far beyond the rest. Their range is then compressed,
    so that they neither turn white nor turn the others black.
    """
    lows, highs, lowest, highest = np.array(limits).T
    if not lows.any() and not highs.any():  # single pixels and thin lines are all that there is
        lows, highs = lowest, highest
    bottom, top = _rounded(lows.min(), highs.max())
    usual_low = np.quantile(lows, _STRAY_IMAGES, method="lower")
    usual_high = np.quantile(highs, 1 - _STRAY_IMAGES, method="higher")
    low, high = np.clip(_rounded(usual_low, usual_high), bottom, top)
    if usual_low == usual_high == 0 or high - low >= _LEAST_USUAL * (top - bottom):
        return [[bottom, 0.0], [top, 255.0]]
    values = np.unique([bottom, low, high, top])
    widths = np.where(values[:-1] == low, high - low, np.minimum(np.diff(values), (high - low) / 2))
    levels = 255 * np.cumsum([0, *widths]) / widths.sum()
    return np.column_stack([values, levels]).tolist()


def in_8_bits(pixels: np.ndarray, scale: Scale | None) -> np.ndarray:
    """Return the image on a scale, or else on its own. A pixel with no value is black."""
    if scale is None:
        scale = fit_scale([limits_of(pixels) or Limits(0, 0, 0, 0)])
    values, levels = np.array(scale).T
    channels = np.nan_to_num(np.interp(_colours(pixels), values, levels))
    if pixels.shape[2] in (2, 4):
        alpha = np.nan_to_num(pixels[..., -1:].astype(np.float32), posinf=0).clip(0)
        channels = np.dstack([channels, 255 * (alpha / (alpha.max() or 1))])
    return channels.round().astype(np.uint8)


def _colours(pixels: np.ndarray) -> np.ndarray:
    """Return the channels but alpha as floats, with NaN where a pixel has no value."""
    colours = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
    values = colours.astype(np.result_type(colours, np.float32))
    values[~(np.abs(values) < _LARGEST) | np.isin(values, _NO_DATA)] = np.nan
    return values


def _rounded(low: float, high: float) -> tuple[float, float]:
    """Widen a range to round ends, so that a few more rows seldom change the scale.

    One that starts near zero becomes that of a bit depth, such as 0 to 4,095. A 16-bit copy of an
    8-bit image then looks the same as the original.
    """
    if low == high <= 0:
        return float(low), float(low + max(-low, 1))
    if low == high or 0 <= low <= high * 2 / 3:
        top = float(2 ** np.ceil(np.log2(high)))
        return 0.0, top - 1 if top - 1 >= max(high, 255) else top
    step = 2 ** np.floor(np.log2(high - low)) / 8
    return float(np.floor(low / step) * step), float(np.ceil(high / step) * step)
