"""A test of whether something known before a step predicts its outcome, within groups such as state-action pairs.

Centring both on their group's mean would bias the test, because a step's history holds earlier outcomes of the same
group. So the predictor is centred on the group's earlier steps, and the outcome on its later ones: the forward
orthogonal deviations of Arellano and Bover (1995).
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from itl_gym.core.arrays import Array
from itl_gym.offline.panel import centred, earlier_sum

INDICATORS = 4
"""How many of a category's commonest values are tested one by one."""


class Finding(NamedTuple):
    """A predictor, and the log of its p-value."""

    log_p: float
    predictor: str


class Dependence:
    """Some outcomes, each with an entry for every step, ready to be tested against predictors."""

    def __init__(self, outcomes: Iterable[Array], groups: Array) -> None:
        self._order = np.argsort(groups, kind="stable")
        groups = groups[self._order]
        self._continues = np.diff(groups, prepend=-1) == 0
        backwards = np.diff(groups[::-1], prepend=-1) == 0
        later, earlier = earlier_sum(np.ones(len(groups)), backwards)[::-1], self._earlier(np.ones(len(groups)))
        deviations, variances, self.surprises = [], [], []
        for outcome in outcomes:
            if (values := centred(outcome[self._order], groups)).any():
                deviation = _less_mean(values, earlier_sum(values[::-1], backwards)[::-1], later)
                deviations.append(deviation)
                variances.append(
                    (np.bincount(groups, deviation**2)[groups] / np.maximum(earlier + later, 1)) * (later > 0)
                )
                self.surprises.append(_less_mean(values, self._earlier(values), earlier)[np.argsort(self._order)])
        self._deviations, self._variances = (np.reshape(each, (-1, len(groups))) for each in (deviations, variances))

    def test(self, predictors: Iterable[tuple[str, Array]]) -> Finding:
        """Return the strongest of some named predictors, which are NaN where they are not known."""
        return strongest(self.findings(predictors))

    def findings(self, predictors: Iterable[tuple[str, Array]]) -> list[Finding]:
        """Return a finding for each predictor alone. Its log p-value is NaN if there is nothing to test."""
        scores = ((name, self._scores(predictor[self._order])) for name, predictor in predictors)
        return [Finding(log_ndtr(-z.max()) + np.log(2 * len(z)) if len(z) else np.nan, name) for name, z in scores]

    def categories(self, name: str, codes: Array) -> Iterator[tuple[str, Array]]:
        """Yield predictors from a category: its commonest values, and each value's earlier surprises."""
        yield from ((name, indicator) for indicator in indicators(codes))
        if len(np.unique(codes)) > INDICATORS + 1:
            yield from ((name, earlier_mean(surprise, codes)) for surprise in self.surprises)

    def _scores(self, predictor: Array) -> Array:
        """Return the absolute z-score for each outcome that the predictor can be tested on."""
        known = ~np.isnan(predictor)
        values = np.where(known, predictor, 0)
        changes = _less_mean(values, self._earlier(values), self._earlier(known)) * known
        changes = np.where(np.abs(changes) > 1e-9 * np.abs(values).max(), changes, 0)
        # The larger of two variances: with rare outcomes, each is too small in a different way.
        variances = np.maximum(self._deviations**2 @ changes**2, self._variances @ changes**2)
        return np.abs(self._deviations @ changes)[variances > 0] / np.sqrt(variances[variances > 0])

    def _earlier(self, values: Array) -> Array:
        return earlier_sum(values, self._continues)


def strongest(findings: Iterable[Finding]) -> Finding:
    """Return the finding that stands out most, with a p-value that allows for how many there were (Bonferroni)."""
    tested = [finding for finding in findings if not np.isnan(finding.log_p)]
    log_p, name = min(tested, default=Finding(0.0, ""))
    return Finding(min(float(log_p + np.log(max(len(tested), 1))), 0.0), name)


def indicators(codes: Array, every: bool = False) -> list[Array]:
    """Return floats that mark each of the commonest values. Two values need only one, unless `every` is wanted."""
    values, counts = np.unique(codes, return_counts=True)
    commonest = values[np.argsort(-counts, kind="stable")][: 1 if len(values) == 2 and not every else INDICATORS]
    return [1.0 * (codes == value) for value in commonest]


def earlier_mean(values: Array, groups: Array) -> Array:
    """Return the mean of the earlier values in each step's group, shrunk towards 0 by five steps."""
    order = np.argsort(groups, kind="stable")
    continues = np.append(False, np.diff(groups[order]) == 0)
    means = earlier_sum(values[order], continues) / (earlier_sum(np.ones(len(order)), continues) + 5)
    return means[np.argsort(order)]


def _less_mean(values: Array, sums: Array, counts: Array) -> Array:
    """Return values less the mean of so many others, scaled to keep their variance; 0 where there are none."""
    return (values - sums / np.maximum(counts, 1)) * np.sqrt(counts / (counts + 1))
