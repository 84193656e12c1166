"""The prior on a row of transitions: a mixture whose weights are learned from the log.

A component is a Dirichlet with some concentration around one of the bases in `pooling`, or "exactly k
successors, anywhere", under which a row's support is learned.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.inference.pooling import Pooling, blurred, learned_poolings, log_marginals, uniform_pooling

PriorSetting = float | Literal["learned"]

SUPPORTS = (2, 3, 4, 6)
POOLED_CONCENTRATIONS = (0.005, 2.0, 12.0, 50.0, 200.0, np.inf)
POOLED_WEIGHT, SUPPORT_WEIGHT = 0.04, 0.45
"""Before any data: the share of rows that are like others and, of the rest, the share with a small support."""
CONTINUING_WEIGHT, CONTINUING_WEIGHT_WITH_GOAL = 0.03, 0.85
"""The share of rows that never end the episode. An ending that is rewarded is a goal, and goals are hard to reach."""
STRENGTH, WEAK_STRENGTH = 3.0, 1.0
"""How many rows that expectation is worth. The weaker is used where the log clearly overrules it."""
STRATUM_STRENGTH = 2.0
"""How many rows the weights of all rows are worth in a stratum: one action's rows, or those seen about as often."""
MANY_ROWS, MINOR = 400, 0.2
"""From this many rows seen, a pooled base is dropped if it explains less than this share, and no stratum."""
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


def fit_prior(counts: Any, task: Task, setting: PriorSetting) -> Prior:
    """Return the learned prior, or for a number α the symmetric Dirichlet(α)."""
    n_pairs = counts.shape[0]
    if setting != "learned":
        if isinstance(setting, str) or not 0 < setting < np.inf:
            raise ValueError(f"the prior must be 'learned' or a positive number, not {setting!r}")
        uniform, zero, single = uniform_pooling(counts, task), np.zeros(1, int), np.ones((n_pairs, 1))
        size = np.array([float(setting) * uniform.widths().max()])
        return Prior([uniform], zero, size, zero, single, np.zeros(n_pairs, int), np.ones(1), np.zeros((1, 1)))

    poolings = list(learned_poolings(counts, task).values())
    bases, concentrations, supports, default = map(np.array, zip(*_components(poolings, task), strict=True))
    entries, visits = counts.tocoo(), counts.sum(axis=1)
    scores = np.empty((n_pairs, len(bases)))
    for index in np.unique(bases):
        pooling = poolings[index]
        base = pooling.base(entries.row, entries.col, entries.data, visits)
        for c in np.flatnonzero(bases == index):
            if supports[c]:
                scores[:, c] = _log_marginals_of_support(entries, visits, base, pooling.widths(), supports[c])
            else:
                sizes = row_concentrations(pooling, concentrations[c], visits)
                scores[:, c] = log_marginals(entries.row, entries.data, visits, base, sizes)
    prior = Prior(poolings, bases, concentrations, supports, *_mixture(scores, visits, default, task))
    if np.count_nonzero(visits) < MANY_ROWS:
        return prior

    # Bases differ in their means, so a few stray percent on a minor one would make like actions look unlike.
    shares = prior.found @ (bases[:, None] == np.arange(len(poolings)))
    used = (shares.sum(axis=0) > MINOR * shares.sum()) | (shares > 0.5 * shares.sum(axis=1)[:, None] + 5).any(axis=0)
    kept = (used | [pooling.parent is None for pooling in poolings])[bases]
    mixture = _mixture(scores[:, kept], visits, default[kept], task)
    return Prior(
        [pooling.sharpened() for pooling in poolings], bases[kept], concentrations[kept], supports[kept], *mixture
    )


def _components(poolings: list[Pooling], task: Task) -> Iterator[tuple[int, float, int, float]]:
    """Yield each component's base, concentration, support and expected weight."""
    arrival = np.zeros(task.n_states) if task.rewards is None else task.rewards.arrival[:-1]
    has_goal = (arrival[task.terminal] > arrival[~task.terminal].max()).any()
    continuing = CONTINUING_WEIGHT_WITH_GOAL if has_goal else CONTINUING_WEIGHT
    for base, pooling in enumerate(poolings):
        if pooling.parent is None:
            width = pooling.widths().max()
            weight = (1 - POOLED_WEIGHT) * (continuing if base else 1 - continuing)
            sizes = (0.005, *np.geomspace(0.6, 8 * width, 6))
            yield from ((base, size, 0, weight * (1 - SUPPORT_WEIGHT) / len(sizes)) for size in sizes)
            yield from ((base, k, k, weight * SUPPORT_WEIGHT / len(SUPPORTS)) for k in SUPPORTS if k < width)
        elif pooling.name not in ("endings", "all rows"):  # those two serve as parents only
            weight = POOLED_WEIGHT / 4 / len(POOLED_CONCENTRATIONS)
            yield from ((base, size, 0, weight) for size in POOLED_CONCENTRATIONS)


def row_concentrations(pooling: Pooling, concentration: float, visits: Array) -> Array:
    """Return `[S·A]`: a component's concentration in each row, once the base's own uncertainty is allowed for."""
    if pooling.parent is not None:
        return blurred(concentration, pooling.evidence(visits))
    widths = pooling.widths()
    return concentration * np.maximum(widths, 1) / widths.max()


def _log_marginals_of_support(entries: Any, visits: Array, base: Array, widths: Array, size: int) -> Array:
    """Return each row's log likelihood if it is uniformly distributed on `size` random successors."""
    seen = np.bincount(entries.row, minlength=len(visits))
    fits = (seen <= size) & (size <= widths) & (np.bincount(entries.row, base == 0, len(visits)) == 0)
    seen, widths = seen * fits, np.maximum(widths, size)
    covered = gammaln(size + 1) - gammaln(size - seen + 1) - gammaln(widths + 1) + gammaln(widths - seen + 1)
    spread = log_marginals(entries.row, entries.data, visits, np.array(1 / size), np.full(len(visits), float(size)))
    return np.where(fits, covered + spread, -np.inf)


def _mixture(scores: Array, visits: Array, default: Array, task: Task) -> tuple[Array, Array, Array, Array]:
    """Return the likelihoods, then the strata, prior and assigned rows that best predict rows left out."""
    scores = np.ascontiguousarray(scores - scores.max(axis=1, keepdims=True))
    likelihoods = np.exp(scores, where=scores > -200, out=np.zeros_like(scores))  # subnormal numbers are slow
    default = _shares(default)
    seen = np.flatnonzero(visits)

    def fitted(strata: Array, expected: Array, penalty: float) -> tuple[float, tuple[Array, Array, Array]]:
        score, found = _assign(likelihoods[seen], strata[seen], strata.max() + 1, expected)
        return score - penalty, (strata, expected, found)

    together = np.zeros(len(visits), int)
    candidates = [fitted(together, STRENGTH * default, 0), fitted(together, WEAK_STRENGTH * default, CLEAR_GAIN)]
    _, expected, found = max(candidates, key=itemgetter(0))[1]
    # What sets actions apart goes straight into decisions, so it must pay for itself in every row.
    layouts = [(np.arange(len(visits)) % task.n_actions, task.n_actions + 0.1 * len(seen))]
    if len(seen) >= MANY_ROWS:  # enough to see whether common actions differ from rare ones
        edges = np.unique(np.quantile(visits[seen], [0.4, 0.6, 0.75, 0.9]))
        layouts.append((np.searchsorted(edges, visits), len(edges)))
    # Strata start from what all rows suggest, so that those with little data do not differ by accident.
    common = STRATUM_STRENGTH * _shares(expected + found[0])
    candidates += [fitted(strata, common, CLEAR_GAIN + cost) for strata, cost in layouts]
    return likelihoods, *max(candidates, key=itemgetter(0))[1]


def _assign(likelihoods: Array, strata: Array, n_strata: int, expected: Array) -> tuple[float, Array]:
    """Return the leave-one-out log likelihood and the rows per component, by collapsed EM (Asuncion et al. 2009)."""
    members = sparse.csr_array((np.ones(len(strata)), (strata, np.arange(len(strata)))), (n_strata, len(strata)))
    shares = _shares(likelihoods * expected)
    for _ in range(30):
        others = np.maximum((members @ shares)[strata] - shares, 0) + expected
        shares = _shares(likelihoods * others)
    return float(np.log(np.sum(likelihoods * _shares(others), axis=1)).sum()), members @ shares


def _shares(weights: Array) -> Array:
    return weights / weights.sum(axis=-1, keepdims=True)
