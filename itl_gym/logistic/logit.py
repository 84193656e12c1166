"""The conditional logit of Xu et al. (2020, equations 1 and 2), on counts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from itl_gym.core.arrays import Array

MAX_PAIRS = 500_000
MAX_OPTIONS = 20_000_000
MAX_ENTRIES = 100_000_000
PATIENCE, MARGIN = 3, 1.05
"""A path ends after three fits in a row whose held-out loss is over 5% above the least so far."""


class Fit(NamedTuple):
    """One point of a regularisation path: its penalty or budget, and its `[F]` weights."""

    setting: float
    weights: Array


@dataclass(frozen=True, eq=False)
class Choices:
    """How often each option of each menu was chosen. An option's probability is a softmax of `features @ weights`.

    Attributes:
        features: Sparse `[options, F]`.
        menus: `[options]`, ascending: the menu that each option is on.
        counts: `[options]`: how often each option was recorded.
        recorded_as: `[options]`: the option that the log shows when this one happens, as "stay" for a bounce.
        sizes: `[options]`: how many options with equal features each one stands for.
    """

    features: Any
    menus: Array
    counts: Array
    recorded_as: Array
    sizes: Array

    @classmethod
    def of(
        cls, features: Any, menus: Array, counts: Array, *, recorded_as: Array | None = None, sizes: Array | None = None
    ) -> "Choices":
        """Return choices from dense or sparse features. By default each option is single and recorded as itself."""
        return cls(
            sparse.csr_array(features, dtype=float),
            np.cumsum(np.diff(menus, prepend=menus[:1]) != 0),
            np.asarray(counts, dtype=float),
            np.arange(len(menus)) if recorded_as is None else recorded_as,
            np.ones(len(menus)) if sizes is None else sizes,
        )

    @cached_property
    def starts(self) -> Array:
        """`[menus]`: the first option of each menu."""
        return np.flatnonzero(np.diff(self.menus, prepend=-1))

    @cached_property
    def trials(self) -> Array:
        """`[options]`: how often each option's menu was offered."""
        return np.bincount(self.menus, self.counts)[self.menus]

    @cached_property
    def hidden(self) -> Array:
        """The options that are recorded as another."""
        return np.flatnonzero(self.recorded_as != np.arange(len(self.menus)))

    def offered(self) -> "Choices":
        """Return only the menus that have counts, which are all that a fit needs."""
        keep = self.trials > 0
        recorded_as = (np.cumsum(keep) - 1)[self.recorded_as[keep]]
        return Choices.of(
            self.features[keep], self.menus[keep], self.counts[keep], recorded_as=recorded_as, sizes=self.sizes[keep]
        )

    def split(self, held_out: float, rng: np.random.Generator) -> tuple["Choices", "Choices"]:
        """Return a random training part, and the rest, which has the share `held_out` of the samples."""
        counts = self.counts.astype(np.int64)
        held = rng.multivariate_hypergeometric(counts, int(held_out * counts.sum()))
        return replace(self, counts=self.counts - held).offered(), replace(self, counts=held.astype(float)).offered()

    def log_probabilities(self, weights: Array) -> Array:
        """Return `[options]`."""
        scores = self.features @ weights
        scores -= np.maximum.reduceat(scores, self.starts)[self.menus]
        scores += np.log(self.sizes)
        return scores - np.log(np.add.reduceat(np.exp(scores), self.starts))[self.menus]

    def as_recorded(self, logs: Array) -> tuple[Array, Array]:
        """Return the log-probability of each option's record, and the option's share of that record."""
        records = logs.copy()
        np.logaddexp.at(records, self.recorded_as[self.hidden], logs[self.hidden])
        records = records[self.recorded_as]
        return records, np.exp(logs - records)

    def log_loss(self, weights: Array) -> tuple[float, Array]:
        """Return the mean negative log-likelihood in nats (section 3), and its gradient."""
        logs = self.log_probabilities(weights)
        records, shares = self.as_recorded(logs)
        surplus = self.trials * np.exp(logs) - self.counts[self.recorded_as] * shares
        total = max(self.counts.sum(), 1)
        return float(-self.counts @ records / total), self._transposed @ surplus / total

    @cached_property
    def _transposed(self) -> Any:
        return self.features.T


def best_on(validation: Choices, path: Iterable[Fit]) -> Fit:
    """Return the first fit on a path with the least held-out log loss (the validation phase of Algorithm 1)."""
    least, worse = np.inf, 0
    for fit in path:
        loss = validation.log_loss(fit.weights)[0]
        if loss < least:
            best, least = fit, loss
        worse = worse + 1 if loss > MARGIN * least else 0
        if worse == PATIENCE:
            break
    return best


def unregularised(choices: Choices) -> Array:
    """Return the weights of greatest likelihood. Where there is no maximum, they grow until the gain is negligible."""
    start = np.zeros(choices.features.shape[1])
    options = {"maxiter": 1000, "gtol": 1e-6, "ftol": 1e-12}
    return optimize.minimize(choices.log_loss, start, jac=True, method="L-BFGS-B", options=options).x


def check_size(*, pairs: int = 0, options: float = 0, entries: float = 0) -> None:
    """Raise if a model would be past one of the limits."""
    for size, limit, what in (
        (pairs, MAX_PAIRS, "state-action pairs"),
        (options, MAX_OPTIONS, "options"),
        (entries, MAX_ENTRIES, "non-zero feature values"),
    ):
        if size > limit:
            raise ValueError(f"the logistic model would have {int(size):,} {what}; the limit is {limit:,}")
