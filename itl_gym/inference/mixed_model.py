"""A linear mixed model of pairs' noisy means, as in small-area estimation (Fay and Herriot 1979).

    observed(s, a) = u(s) + Σ terms · coefficients + e(s, a) + noise(s, a)

All effects are Gaussian with mean 0. The noise's variance is given, and the others maximise the marginal
likelihood. The state effects are eliminated, so the cost is linear in the pairs.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import kernel


class Term(NamedTuple):
    """Regressors whose coefficients share a variance.

    Attributes:
        values: `[pairs, k]`.
        variance: Its value if it is not `learned`, and else the median of its prior.
        levels: `[pairs]`: pairs with different levels have different coefficients. None: all have the same.
    """

    values: Array
    variance: float
    learned: bool = False
    levels: Array | None = None


class MixedModel:
    """The posterior of every pair's true mean.

    Args:
        states: `[pairs]`.
        observed, noise: `[pairs]`: the means and their variances, which are infinite for pairs never seen.
        state_variance, pair_variance: The medians of the priors on the variances of u and e.
        known_variance: `[pairs]`: a further part of e's variance, which is not learned.
        start: The `variances` of an earlier fit, from which fewer `iterations` will do.

    Attributes:
        mean, variance: `[pairs]`.
        own_weight: `[pairs]`: the weight of a pair's own observation, given the shared effects.
        variances: Of u, of e, and of each term's coefficients, as multiples of the values given.
    """

    def __init__(
        self,
        states: Array,
        observed: Array,
        noise: Array,
        terms: list[Term],
        state_variance: float,
        pair_variance: float,
        known_variance: Array | float = 0.0,
        start: Array | None = None,
        iterations: int = 20,
    ) -> None:
        self._states, self._seen = np.unique(states, return_inverse=True)[1], np.flatnonzero(np.isfinite(noise))
        self._values, self._columns, self._term_of = _design(terms)
        self._noise, self._known = noise, known_variance + np.zeros(len(states))
        self._medians = np.array([state_variance, pair_variance, *(term.variance for term in terms)])
        learned = np.array([True, True, *(term.learned for term in terms)])
        self.variances = np.ones(len(learned)) if start is None else start
        for _ in range(iterations):
            self._factorise()
            squares, freedom = self._sums_of_squares(observed)
            # MacKay's fixed point, under a half-Cauchy prior on each standard deviation, damped a little.
            step = ((squares + 1) / (freedom + 2 * self.variances / (self.variances + 1))) ** 0.8
            self.variances = np.where(learned, self.variances * step, 1)
        self._factorise()
        self.own_weight = self._pair_variances / (self._pair_variances + noise)
        self.mean = self._smoothed(observed[self._seen, None])[:, 0]
        shared = self._shared_variances(np.arange(len(states)))
        self.variance = (1 - self.own_weight) * self._pair_variances + (1 - self.own_weight) ** 2 * shared

    def errors(self, noise_draws: Array, rng: np.random.Generator) -> Array:
        """Return `[pairs, draws]` of posterior draws less the mean, given `[seen pairs, draws]` of the noise.

        Each is a draw from the prior, corrected as the data would correct it (Matheron's rule).
        """
        size = noise_draws.shape[1]
        deviations = np.sqrt(self.variances * self._medians)
        states = deviations[0] * rng.standard_normal((len(self._state_precisions), size))
        coefficients = deviations[2 + self._term_of, None] * rng.standard_normal((len(self._term_of), size))
        pairs = np.sqrt(self._pair_variances)[:, None] * rng.standard_normal((len(self._states), size))
        prior = states[self._states] + self._matrix() @ coefficients + pairs
        return prior + self._smoothed(noise_draws - prior[self._seen])

    def _factorise(self) -> None:
        """Compute the posterior covariance of the coefficients, and how each state's effect depends on them."""
        seen, variances = self._seen, self.variances * self._medians
        self._pair_variances = variances[1] + self._known
        self._weights = 1 / (self._pair_variances[seen] + self._noise[seen])
        n_states, size = self._states.max() + 1, len(self._term_of)
        gram, crossed = np.diag(1 / variances[2 + self._term_of]), np.zeros((n_states, size))
        _accumulate(seen, self._states, self._columns, self._values, self._weights, gram, crossed)
        self._state_precisions = 1 / variances[0] + np.bincount(self._states[seen], self._weights, n_states)
        self._loadings = crossed / self._state_precisions[:, None]
        scale = np.diag(gram) ** -0.5  # with a ridge at the level of rounding, for exact data and collinear terms
        precision = (gram - crossed.T @ self._loadings) * np.outer(scale, scale) + 1e-12 * np.eye(size)
        self._covariance = linalg.inv(precision, check_finite=False, assume_a="sym") * np.outer(scale, scale)
        self._through_states = self._loadings @ self._covariance
        self._state_variances = 1 / self._state_precisions + (self._through_states * self._loadings).sum(axis=1)

    def _effects(self, observed: Array) -> tuple[Array, Array]:
        """Return the posterior means of the state effects and the coefficients, for `[seen pairs, n]` observations."""
        by_state, by_column = (
            np.zeros((len(self._loadings), observed.shape[1])),
            np.zeros((len(self._term_of), observed.shape[1])),
        )
        _project(
            self._seen,
            self._states,
            self._columns,
            self._values,
            self._weights[:, None] * observed,
            by_state,
            by_column,
        )
        coefficients = self._covariance @ (by_column - self._loadings.T @ by_state)
        return by_state / self._state_precisions[:, None] - self._loadings @ coefficients, coefficients

    def _smoothed(self, observed: Array) -> Array:
        states, coefficients = self._effects(observed)
        result = states[self._states] + self._matrix() @ coefficients
        result[self._seen] += self.own_weight[self._seen, None] * (observed - result[self._seen])
        return result

    def _sums_of_squares(self, observed: Array) -> tuple[Array, Array]:
        """Return, for each variance, its effects' squares in its own units, and their effective number."""
        seen, variances = self._seen, self.variances * self._medians
        states, coefficients = (each[:, 0] for each in self._effects(observed[seen, None]))
        fitted = states[self._states[seen]] + (self._values[seen] * coefficients[self._columns[seen]]).sum(axis=1)
        squares = [states @ states, variances[1] ** 2 * np.sum((self._weights * (observed[seen] - fitted)) ** 2)]
        pair_freedom = variances[1] * np.sum(self._weights * (1 - self._weights * self._shared_variances(seen)))
        freedom = [np.sum(1 - self._state_variances / variances[0]), pair_freedom]
        by_column = 1 - np.diag(self._covariance) / variances[2 + self._term_of]
        return (
            np.append(squares, np.bincount(self._term_of, coefficients**2)) / variances,
            np.maximum(np.append(freedom, np.bincount(self._term_of, by_column)), 0),
        )

    def _shared_variances(self, pairs: Array) -> Array:
        """Return the posterior variance of the part of some pairs' means that is not their own effect."""
        result = self._state_variances[self._states[pairs]]
        _add_quadratic(pairs, self._states, self._columns, self._values, self._covariance, self._through_states, result)
        return np.maximum(result, 0)

    def _matrix(self) -> sparse.csr_array:
        starts = np.arange(0, self._values.size + 1, self._values.shape[1])
        return sparse.csr_array(
            (self._values.ravel(), self._columns.ravel(), starts), (len(self._values), len(self._term_of))
        )


def _design(terms: list[Term]) -> tuple[Array, Array, Array]:
    """Return each pair's regressors, the coefficient that each multiplies, and each coefficient's term."""
    columns, term_of = [], np.zeros(0, int)
    for number, term in enumerate(terms):
        n_pairs, width = term.values.shape
        levels = np.zeros(n_pairs, int) if term.levels is None else term.levels
        columns.append(len(term_of) + levels[:, None] * width + np.arange(width))
        term_of = np.append(term_of, np.full((levels.max() + 1) * width, number))
    values = np.hstack([term.values for term in terms])
    return np.ascontiguousarray(values, float), np.ascontiguousarray(np.hstack(columns)), term_of


@kernel
def _accumulate(
    pairs: Array, states: Array, columns: Array, values: Array, weights: Array, gram: Array, crossed: Array
) -> None:
    for i, pair in enumerate(pairs):
        for j in range(columns.shape[1]):
            weighted = weights[i] * values[pair, j]
            crossed[states[pair], columns[pair, j]] += weighted
            for k in range(columns.shape[1]):
                gram[columns[pair, j], columns[pair, k]] += weighted * values[pair, k]


@kernel
def _project(
    pairs: Array, states: Array, columns: Array, values: Array, weighted: Array, by_state: Array, by_column: Array
) -> None:
    for i, pair in enumerate(pairs):
        for n in range(weighted.shape[1]):
            by_state[states[pair], n] += weighted[i, n]
            for j in range(columns.shape[1]):
                by_column[columns[pair, j], n] += values[pair, j] * weighted[i, n]


@kernel
def _add_quadratic(
    pairs: Array, states: Array, columns: Array, values: Array, covariance: Array, through_states: Array, out: Array
) -> None:
    for i, pair in enumerate(pairs):
        for j in range(columns.shape[1]):
            total = -2 * through_states[states[pair], columns[pair, j]]
            for k in range(columns.shape[1]):
                total += covariance[columns[pair, j], columns[pair, k]] * values[pair, k]
            out[i] += values[pair, j] * total
