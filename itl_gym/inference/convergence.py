"""Whether Markov chains have converged: rank-normalised split R-hat and bulk effective size (Vehtari et al. 2021)."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.special import ndtri

from itl_gym.core import Task
from itl_gym.core.arrays import Array

MAX_R_HAT, MIN_EFFECTIVE_DRAWS = 1.05, 100
"""What every advantage must reach, since decisions rest on those."""
SLACK = 2
"""Every Q-value must come within this factor of the same: R-hat 1.1, and 50 effective draws."""


@dataclass(frozen=True)
class Convergence:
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


def convergence(q: Array, task: Task, chains: int) -> Convergence:
    """Return how well `[chains · draws, S, A]` Q-values, one chain after another, have converged.

    Advantages are taken over a state's mean Q-value. The expert's parameters are not judged: they trade off
    against each other without changing any decision.
    """
    centres = q.mean(axis=2, where=task.allowed, keepdims=True)
    series = np.stack([q[:, task.active], (q - centres)[:, task.active]], axis=1)
    r_hats, sizes = r_hat_and_size(series.reshape(chains, -1, *series.shape[1:]), 1e-9 * np.abs(series).max())
    slowest = int(np.flatnonzero(task.active)[sizes.min(axis=0).argmin()])
    shortfalls = np.maximum(MIN_EFFECTIVE_DRAWS / sizes, (r_hats - 1) / (MAX_R_HAT - 1)).max(axis=1)
    shortfall = max(shortfalls[0] / SLACK, shortfalls[1])
    return Convergence(float(r_hats.max()), float(sizes.min()), float(np.median(sizes[0])), slowest, float(shortfall))


def r_hat_and_size(series: Array, noise: float = 0.0) -> tuple[Array, Array]:
    """Return R-hat and the effective sample size of `[chains, draws, ...]`.

    R-hat is the worse of that of the ranks and that of the ranks of the distances from the median, which shows
    chains that differ only in their spread. Series that vary by no more than `noise` are constant, and so converged.
    """
    length = series.shape[1] // 2
    halves = np.concatenate([series[:, :length], series[:, -length:]])
    halves = np.ascontiguousarray(halves.reshape(len(halves), length, -1).transpose(2, 0, 1))
    ranked, folded = (
        _normal_scores(halves),
        _normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))),
    )
    (within, variance), (folded_within, folded_variance) = _variances(ranked), _variances(folded)
    r_hat = np.sqrt(np.maximum(variance / within, folded_variance / folded_within))

    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(ranked - ranked.mean(axis=2, keepdims=True), padded)
    covariances = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :length] / length
    correlations = 1 - (within[:, None] - covariances) / variance[:, None]
    correlations[:, 0] = 1
    # Geyer's initial monotone sequence: sum pairs of lags while they stay positive and keep falling.
    pairs = correlations[:, : length - 1 : 2] + correlations[:, 1::2]
    time = 2 * np.maximum(np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1) - 1
    varies = np.ptp(halves, axis=(1, 2)) > noise
    size = halves[0].size / np.where(varies, np.maximum(time, 1), 1)
    return np.where(varies, r_hat, 1.0).reshape(series.shape[2:]), size.reshape(series.shape[2:])


def _normal_scores(halves: Array) -> Array:
    """Replace `[series, chains, draws]` by the normal quantiles of their ranks. Tied draws share their mean rank."""
    from scipy.stats import rankdata  # it is slow to import, and only chains need it

    ranks = rankdata(halves.reshape(len(halves), -1), axis=1)
    return ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(halves.shape)


def _variances(halves: Array) -> tuple[Array, Array]:
    """Return the variance within chains, and the estimate of the posterior's that allows for their differences."""
    within, length = np.maximum(halves.var(axis=2, ddof=1).mean(axis=1), 1e-12), halves.shape[2]
    return within, within * (length - 1) / length + halves.mean(axis=2).var(axis=1, ddof=1)
