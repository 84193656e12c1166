"""The prior on a row of transitions: a mixture whose weights are learned from the log.

A component is a Dirichlet with some concentration around one of the bases in `pooling`, or "exactly k
successors, anywhere", under which a row's support is learned.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import gammaln

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.inference.pooling import Pooling, blurred, learned_poolings, log_marginals, uniform_pooling

PriorSetting = float | Literal["learned"]

SUPPORTS = (2, 3, 4, 6)
POOLED_CONCENTRATIONS = (0.03, 2.0, 12.0, 50.0, 200.0, np.inf)
FAMILY_WEIGHTS = {"uniform": 0.6, "support": 0.2, "pooled": 0.2}
"""What is expected before any data. Most of it assumes no likeness between rows."""
STRENGTH, WEAK_STRENGTH = 6.0, 1.0
"""How many rows that expectation is worth. The weaker is used where the log clearly overrules it."""
CLEAR_GAIN = 5.0
"""The gain in leave-one-out log likelihood for which a more flexible set of weights is used."""


@dataclass(frozen=True)
class Prior:
    """A mixture of C components for each of the `S·A` rows, with what the counts say about it.

    Attributes:
        bases: `[C]`: each component's index in `poolings`.
        concentrations: `[C]`: the sum of its Dirichlet parameters.
        supports: `[C]`: its number of successors, or 0 for a Dirichlet around the base.
        likelihoods: `[S·A, C]`: the probability of each row's counts, up to a factor per row.
        strata: `[S·A]`: rows in one stratum share their mixture weights.
        expected: `[C]`: the Dirichlet prior on each stratum's weights.
        found: `[strata, C]`: the rows that the counts assign to each component.
    """

    poolings: list[Pooling]
    bases: Array
    concentrations: Array
    supports: Array
    likelihoods: Array
    strata: Array
    expected: Array
    found: Array

    def memberships(self) -> Array:
        """Return `[S·A, C]`: the probability of each component, given the counts."""
        return _shares(self.likelihoods * (self.expected + self.found)[self.strata])

    def without_bases_below(self, share: float) -> "Prior":
        """Return the prior without the bases, other than the first two, that explain less than `share` of it."""
        weights = np.bincount(self.bases, _shares(self.expected + self.found).mean(axis=0))
        used = (weights >= share) | (np.arange(len(weights)) < 2)
        kept = used[self.bases]
        return Prior(
            [pooling for pooling, keep in zip(self.poolings, used, strict=True) if keep],
            (np.cumsum(used) - 1)[self.bases[kept]],
            self.concentrations[kept],
            self.supports[kept],
            np.ascontiguousarray(self.likelihoods[:, kept]) + 1e-200 * (self.supports[kept] == 0),
            self.strata,
            self.expected[kept],
            np.ascontiguousarray(self.found[:, kept]),
        )


def fit_prior(counts: Any, task: Task, setting: PriorSetting) -> Prior:
    """Return the learned prior, or for a number α the symmetric Dirichlet(α)."""
    n_pairs, uniform = counts.shape[0], uniform_pooling(counts, task)
    widths = np.diff(uniform.table.indptr)[uniform.groups]
    if setting != "learned":
        if isinstance(setting, str) or not 0 < setting < np.inf:
            raise ValueError(f"the prior must be 'learned' or a positive number, not {setting!r}")
        zero, single = np.zeros(1, int), np.ones((n_pairs, 1))
        size = np.array([setting * widths.max()])
        return Prior([uniform], zero, size, zero, single, np.zeros(n_pairs, int), np.ones(1), np.zeros((1, 1)))

    poolings = learned_poolings(counts, task)
    families = {
        "uniform": [(0, size, 0) for size in (0.03, *np.geomspace(0.5, 8 * widths.max(), 7))],
        "support": [(0, size, size) for size in SUPPORTS if size < widths.max()],
        "pooled": [(base, size, 0) for base in range(1, len(poolings)) for size in POOLED_CONCENTRATIONS],
    }
    bases, concentrations, supports = map(np.array, zip(*(part for f in families.values() for part in f), strict=True))
    default = _shares(np.array([FAMILY_WEIGHTS[name] / len(f) for name, f in families.items() for _ in f]))

    entries, visits = counts.tocoo(), counts.sum(axis=1)
    scores = np.empty((n_pairs, len(bases)))
    for index, pooling in enumerate(poolings):
        base = pooling.base(entries.row, entries.col, entries.data, visits)
        for c in np.flatnonzero(bases == index):
            if supports[c]:
                scores[:, c] = _log_marginals_of_support(entries, visits, widths, supports[c])
            else:
                sizes = row_concentrations(pooling, concentrations[c], visits)
                scores[:, c] = log_marginals(entries.row, entries.data, visits, base, sizes)
    likelihoods = np.exp(scores - scores.max(axis=1, keepdims=True))
    return Prior(poolings, bases, concentrations, supports, likelihoods, *_weights(likelihoods, visits, default, task))


def row_concentrations(pooling: Pooling, concentration: float, visits: Array) -> Array:
    """Return `[S·A]`: a component's concentration in each row, once the base's own uncertainty is allowed for."""
    if pooling.parent is not None:
        return blurred(concentration, pooling.evidence(visits))
    widths = np.diff(pooling.table.indptr)[pooling.groups]
    return concentration * np.maximum(widths, 1) / widths.max()


def _log_marginals_of_support(entries: Any, visits: Array, widths: Array, size: int) -> Array:
    """Return each row's log likelihood if it is uniformly distributed on `size` random successors."""
    seen = np.bincount(entries.row, minlength=len(visits))
    fits = (seen <= size) & (size <= widths)
    seen, widths = seen * fits, np.maximum(widths, size)
    covered = gammaln(size + 1) - gammaln(size - seen + 1) - gammaln(widths + 1) + gammaln(widths - seen + 1)
    spread = log_marginals(entries.row, entries.data, visits, np.array(1 / size), np.full(len(visits), float(size)))
    return np.where(fits, covered + spread, -np.inf)


def _weights(likelihoods: Array, visits: Array, default: Array, task: Task) -> tuple[Array, Array, Array]:
    """Return the strata, prior and assigned rows that best predict each row from the others."""
    seen = np.flatnonzero(visits)
    layouts = [np.zeros(len(visits), int), np.arange(len(visits)) % task.n_actions]
    if len(seen) >= 500:  # enough to see whether common actions differ from rare ones
        by_state = visits.reshape(task.shape)
        for sizes in visits, (by_state / (by_state.sum(axis=1, keepdims=True) + 10)).ravel():
            edges = np.unique(np.quantile(sizes[seen], [0.3, 0.5, 0.65, 0.8, 0.9]))
            layouts.append(np.searchsorted(edges, sizes))
    candidates = []
    for strata in layouts:
        for strength in (STRENGTH, WEAK_STRENGTH):
            score, found = _assign(likelihoods[seen], strata[seen], strata.max() + 1, strength * default)
            penalty = CLEAR_GAIN * (int(strata.any()) + int(strength < STRENGTH))
            candidates.append((score - penalty, (strata, strength * default, found)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _assign(likelihoods: Array, strata: Array, n_strata: int, expected: Array) -> tuple[float, Array]:
    """Return the leave-one-out log likelihood and the rows per component, by collapsed EM (Asuncion et al. 2009)."""
    members = (strata == np.arange(n_strata)[:, None]).astype(float)
    shares = _shares(likelihoods * expected)
    for _ in range(40):
        others = np.maximum((members @ shares)[strata] - shares, 0) + expected
        shares = _shares(likelihoods * others)
    return float(np.log(np.sum(likelihoods * _shares(others), axis=1)).sum()), members @ shares


def _shares(weights: Array) -> Array:
    return weights / weights.sum(axis=-1, keepdims=True)
