"""Whether Markov chains have mixed: split R-hat and effective sample size (Vehtari et al. 2021)."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from itl_gym.core import Task
from itl_gym.core.arrays import Array

MAX_R_HAT, MIN_EFFECTIVE_DRAWS = 1.05, 100
"""What every advantage must reach, since decisions rest on those."""
SLACK = 2
"""Every Q-value must come within this factor of the same: R-hat 1.1, and 50 effective draws."""


@dataclass(frozen=True)
class Mixing:
    """The worst R-hat and effective sample size of any Q-value or advantage, and the median Q-value's.

    Attributes:
        slowest: The pair, numbered `s·A + a`, with the fewest effective draws.
        shortfall: Roughly how many times longer the chains need to run.
    """

    r_hat: float
    least_effective: float
    median_effective: float
    slowest: int
    shortfall: float

    @property
    def adequate(self) -> bool:
        return self.shortfall <= 1


def mixing(q: Array, task: Task, chains: int) -> Mixing:
    """Return how well `[chains · draws, S, A]` Q-values, one chain after another, have mixed.

    Advantages are taken over a state's mean Q-value. The expert's parameters are not judged: they trade off
    against each other without changing any decision.
    """
    parts = []
    for states in np.array_split(np.arange(task.n_states), min(task.n_states, 1 + q.size // 500_000)):
        values, active = q[:, states], task.active[states]
        centres = values.mean(axis=2, where=task.allowed[states], keepdims=True)
        series = np.stack([values[:, active], (values - centres)[:, active]], axis=1)
        if series.size:
            noise = 1e-9 * np.abs(series).max()
            parts.append(r_hat_and_size(series.reshape(chains, -1, *series.shape[1:]), noise))
    r_hats, sizes = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    slowest = int(np.flatnonzero(task.active)[sizes.min(axis=0).argmin()])
    wanted = min(MIN_EFFECTIVE_DRAWS, len(q) / 4)
    shortfalls = np.maximum(wanted / sizes, (r_hats - 1) / (MAX_R_HAT - 1) * wanted / MIN_EFFECTIVE_DRAWS)
    # Among many thousands of short series, a few look unmixed by chance even if the draws are independent.
    shortfalls = np.sort(shortfalls)[:, -1 - shortfalls.shape[1] // 1000]
    shortfall = max(shortfalls[0] / SLACK, shortfalls[1])
    return Mixing(float(r_hats.max()), float(sizes.min()), float(np.median(sizes[0])), slowest, float(shortfall))


def r_hat_and_size(series: Array, noise: float = 0.0) -> tuple[Array, Array]:
    """Return split R-hat and the effective sample size of `[chains, draws, ...]`.

    Series that vary by no more than `noise` are constant, and so perfectly mixed.
    """
    length = series.shape[1] // 2
    halves = np.concatenate([series[:, :length], series[:, -length:]])
    total = len(halves) * length
    # Clipping the tails does the work of rank normalisation: one wild draw cannot decide the outcome.
    pooled = halves.reshape(total, *halves.shape[2:])
    low, high = np.sort(pooled[:: 1 + total // 256], axis=0)[[min(2, total // 8), -1 - min(2, total // 8)]]
    varies = high - low > noise
    halves = ((np.clip(halves, low, high) - low) / np.where(varies, high - low, 1)).astype(np.float32)

    means = halves.mean(axis=1, keepdims=True)
    spectrum = fft.rfft(halves - means, fft.next_fast_len(2 * length, real=True), axis=1)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=0)
    covariances = fft.irfft(power, fft.next_fast_len(2 * length, real=True), axis=0)[:length] / (length - 1)
    within = np.maximum(covariances[0], 1e-12)
    variance = within * (length - 1) / length + means[:, 0].var(axis=0, ddof=1)
    correlations = 1 - (within - covariances) / variance
    # Geyer's initial monotone sequence: sum pairs of lags while they stay positive and keep falling.
    pairs = correlations[: length - 1 : 2] + correlations[1::2]
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum(axis=0) - 1
    return np.where(varies, np.sqrt(variance / within), 1.0), np.where(varies, total / np.maximum(time, 1), total)
