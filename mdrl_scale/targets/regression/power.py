"""A scale on which skewed values are about symmetric, with mean 0 and variance 1.

It is Yeo and Johnson's power transform of (value − origin) / unit. For values that are never
negative the origin is 0 and the unit is small, so that a power of 0 is in effect the logarithm.
"""

from dataclasses import dataclass, replace

import numpy as np

_SKEWED = 0.5  # skewness, below which the values are only standardised
_REACH = 2  # times the labels' range, by which a value may lie beyond them
_PILE = 0.1  # of the labels on the lowest or highest value, from which no power spreads them out


@dataclass(frozen=True)
class PowerScale:
    origin: float = 0.0
    unit: float = 1.0
    power: float = 1.0
    mean: float = 0.0
    deviation: float = 1.0
    floor: float | None = None  # of the values that it gives back
    limits: tuple[float, float] | None = None  # on this scale, as the inverse may be exponential

    @classmethod
    def fit(cls, values: np.ndarray) -> "PowerScale":
        if len(values) < 2 or not np.ptp(values) or not values.std():  # tiny ones underflow
            return cls(float(values.sum() / max(len(values), 1)))
        floor = 0.0 if values.min() >= 0 else None
        scale = cls(float(np.median(values)), float(values.std()), floor=floor)
        skewness = np.mean(((values - values.mean()) / scale.unit) ** 3)
        if abs(skewness) > _SKEWED and len(np.unique(values)) > 5 and not _piled(values).any():
            from scipy.stats import yeojohnson_normmax

            if floor is not None and skewness > 0:
                small = float(np.quantile(values[values > 0], 0.05))
                scale = replace(scale, origin=0.0, unit=small)
            else:
                gaps = np.abs(values - scale.origin)
                scale = replace(scale, unit=float(np.median(gaps[gaps > 0])))
            some = values[:: 1 + len(values) // 100_000]
            power = yeojohnson_normmax((some - scale.origin) / scale.unit)
            scale = replace(scale, power=float(np.clip(power, 0, 2)))
        moved = scale.forward(values)
        scale = replace(scale, mean=float(moved.mean()), deviation=float(moved.std()))
        beyond = _REACH * np.ptp(values)
        low, high = scale.forward(np.array([values.min() - beyond, values.max() + beyond])).tolist()
        return scale if scale.power == 1 else replace(scale, limits=(low, high))

    def forward(self, values: np.ndarray) -> np.ndarray:
        from scipy.special import boxcox1p

        x = (values - self.origin) / self.unit
        moved = np.sign(x) * boxcox1p(np.abs(x), np.where(x < 0, 2 - self.power, self.power))
        return (moved - self.mean) / self.deviation

    def inverse(self, scaled: np.ndarray) -> np.ndarray:
        from scipy.special import inv_boxcox1p

        x = scaled.astype(np.float64)
        x = (x if self.limits is None else x.clip(*self.limits)) * self.deviation + self.mean
        if self.power != 1:
            x = np.sign(x) * inv_boxcox1p(np.abs(x), np.where(x < 0, 2 - self.power, self.power))
        values = self.origin + self.unit * x
        return values if self.floor is None else np.maximum(values, self.floor)


def _piled(values: np.ndarray) -> np.ndarray:
    """Return a mask of the values that pile up at the lowest or highest one, such as zeros."""
    ends = values == values.min(initial=np.inf), values == values.max(initial=-np.inf)
    return np.any([end & (end.sum() > max(_PILE * len(values), 2)) for end in ends], axis=0)
