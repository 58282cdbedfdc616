"""A scale on which skewed values are about symmetric, with mean 0 and variance 1.

It is Yeo and Johnson's power transform of (value − origin) / unit. For values that are never
negative the origin is 0 and the unit is small, so that a power of 0 is in effect the logarithm.
"""

from dataclasses import dataclass, replace

import numpy as np

_SKEWED = 0.5  # skewness, below which the values are only standardised
_REACH = 0.5  # times the labels' range on this scale, by which a value may lie beyond them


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
        if len(values) < 2 or not np.ptp(values):
            return cls(float(values.sum() / max(len(values), 1)))
        floor = 0.0 if values.min() >= 0 else None
        scale = cls(float(np.median(values)), float(values.std()), floor=floor)
        skewness = np.mean(((values - values.mean()) / scale.unit) ** 3)
        if abs(skewness) > _SKEWED and len(np.unique(values)) > 5:
            from scipy.stats import yeojohnson_normmax

            if floor is not None and skewness > 0:
                scale = replace(
                    scale, origin=0.0, unit=float(np.quantile(values[values > 0], 0.05))
                )
            else:
                gaps = np.abs(values - scale.origin)
                scale = replace(scale, unit=float(np.median(gaps[gaps > 0])))
            power = yeojohnson_normmax(
                (values[:: 1 + len(values) // 100_000] - scale.origin) / scale.unit
            )
            scale = replace(scale, power=float(np.clip(power, 0, 2)))
        moved = scale.forward(values)
        scale = replace(scale, mean=float(moved.mean()), deviation=float(moved.std()))
        moved = scale.forward(values)
        beyond = _REACH * np.ptp(moved) + 1
        limits = float(moved.min() - beyond), float(moved.max() + beyond)
        return scale if scale.power == 1 else replace(scale, limits=limits)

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
