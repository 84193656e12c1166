"""An estimate with its interval."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from itl_gym.core.arrays import Array

LEVEL = 0.9


@dataclass(frozen=True)
class Interval:
    """An estimate, and an interval that holds the truth with probability `level`. It unpacks as the first three."""

    mean: float
    low: float
    high: float
    level: float = LEVEL

    @classmethod
    def of_draws(cls, draws: Array, level: float) -> "Interval":
        # These quantiles hold a fresh draw as often as the level says, however few the draws.
        low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], method="weibull")
        return cls(float(np.clip(draws.mean(), low, high)), float(low), float(high), level)

    @classmethod
    def around(cls, mean: float, reach: float, level: float) -> "Interval":
        return cls(float(mean), float(mean - reach), float(mean + reach), level)

    def __iter__(self) -> Iterator[float]:
        return iter((self.mean, self.low, self.high))

    def __str__(self) -> str:
        mean, low, high = map(self.written, self)
        return f"{mean} ({100 * self.level:g}% interval {low} to {high})"

    def written(self, value: float) -> str:
        """Return a value with as many decimals as the interval's width calls for."""
        is_exact = self.high - self.low <= 1e-9 * abs(self.mean)
        digits = 2 if is_exact else np.clip(2 - np.floor(np.log10(self.high - self.low)), 0, 15)
        return f"{value:z,.{int(digits)}f}"

    def spanning(self, *values: float) -> "Interval":
        """Return the same estimate, with an interval that holds these values too."""
        return replace(self, low=float(min(self.low, *values)), high=float(max(self.high, *values)))

    def shifted(self, change: float) -> "Interval":
        return Interval(self.mean + change, self.low + change, self.high + change, self.level)

    def clipped(self, least: float, most: float) -> "Interval":
        mean, low, high = np.clip(tuple(self), least, most).tolist()
        return Interval(mean, low, high, self.level)


def check_level(level: float) -> None:
    if not 0.5 <= level < 1:
        raise ValueError(f"the level must be at least 0.5 and below 1, such as 0.95, not {level}")
