"""Log-linear tables of probabilities, with a column for each context."""

from dataclasses import dataclass

import numpy as np

from itl_gym.core.arrays import Array


@dataclass(eq=False)
class _Factor:
    """Multipliers with a Gamma(strength, strength) prior. `codes` names the one for each entry in each context."""

    codes: Array
    strength: float
    values: Array
    parameters: float = 0.0


class Table:
    """P(entry | row, context), proportional to a product of factors.

    Treating the counts as Poisson makes each factor conjugate given the others. So the same few lines give a step of
    iterative proportional fitting or, with a random stream, a step of Gibbs sampling.

    Attributes:
        probabilities: `[entries, contexts]`.
    """

    def __init__(self, rows: Array, weights: Array, n_contexts: int) -> None:
        self._contexts, self._factors = np.arange(n_contexts), list[_Factor]()
        self._rows = self._by_context(np.unique(rows, return_inverse=True)[1])
        self._normalise(np.repeat(1.0 * weights, n_contexts))

    @property
    def parameters(self) -> float:
        """The effective number of multipliers that tell the contexts apart."""
        return sum(factor.parameters for factor in self._factors) * (1 - 1 / len(self._contexts))

    def add(self, *labels: Array, strength: float, shared: bool = False) -> "Table":
        """Add a multiplier for each combination of some labels of the entries: in each context, unless `shared`."""
        codes = combined(*labels)
        codes = np.repeat(codes, len(self._contexts)) if shared else self._by_context(codes)
        self._factors.append(_Factor(codes, strength, np.ones(codes.max() + 1)))
        return self

    def update(self, counts: Array, rng: np.random.Generator | None = None) -> None:
        """Move each factor to its conditional mean or, given `rng`, to a draw, given `[entries, contexts]` counts."""

        def gamma(shapes: Array) -> Array:
            return np.maximum(shapes if rng is None else rng.standard_gamma(shapes), 1e-9)

        counts = counts.ravel()
        expected = self.probabilities.ravel() * gamma(np.bincount(self._rows, counts))[self._rows]
        for factor in self._factors:
            exposures = np.bincount(factor.codes, expected)
            rates = exposures / factor.values + factor.strength
            values = gamma(np.bincount(factor.codes, counts) + factor.strength) / rates
            expected *= (values / factor.values)[factor.codes]
            factor.values = values
            factor.parameters = float(np.sum(exposures / (exposures + factor.strength))) if factor.strength else 0.0
        self._normalise(expected + 1e-200)

    def _by_context(self, codes: Array) -> Array:
        return (codes[:, None] * len(self._contexts) + self._contexts).ravel()

    def _normalise(self, weights: Array) -> None:
        self.probabilities = (weights / np.bincount(self._rows, weights)[self._rows]).reshape(-1, len(self._contexts))


def combined(*labels: Array) -> Array:
    """Return a number from 0 for each distinct combination of some whole-numbered labels."""
    codes = np.zeros(len(labels[0]), np.int64)
    for label in labels:
        codes = np.unique(codes * (int(label.max()) + 1) + label, return_inverse=True)[1]
    return codes
