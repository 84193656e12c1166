"""Sampling which component of the prior each row belongs to, and the mixture's weights."""

from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, inlined, int64
from itl_gym.inference.prior import Prior
from itl_gym.inference.samplers.variates import dirichlet, pick


class Mixture(NamedTuple):
    """A prior's tables (see `Prior`) with one chain's `weights` and each row's current component."""

    likelihoods: Array
    strata: Array
    expected: Array
    weights: Array
    components: Array
    tallies: Array
    odds: Array


def new_mixture(prior: Prior) -> Mixture:
    weights = prior.expected + prior.found
    components = np.zeros(len(prior.strata), np.int64)
    return Mixture(
        prior.likelihoods, prior.strata, prior.expected, weights, components, weights.copy(), prior.expected.copy()
    )


@inlined
def draw_component(mixture: Mixture, row: int, rng: np.random.Generator) -> int:
    """Return a component for a row, given its counts and the current weights."""
    size = len(mixture.odds)
    if size == 1:
        return 0
    weights, likelihoods = mixture.weights[mixture.strata[row]], mixture.likelihoods[row]
    for c in range(size):
        mixture.odds[c] = (weights[c] + 1e-100) * likelihoods[c]
    return pick(mixture.odds, 0, size, rng.random())


@helper
def draw_weights(mixture: Mixture, rows: Array, rng: np.random.Generator) -> None:
    """Draw each stratum's weights, given the components of `rows`."""
    n_strata, size = mixture.weights.shape
    for stratum in range(n_strata):
        for c in range(size):
            mixture.tallies[stratum, c] = mixture.expected[c]
    for row in rows:
        mixture.tallies[mixture.strata[row], mixture.components[row]] += 1
    for stratum in range(n_strata):
        dirichlet(mixture.tallies[stratum], int64(0), size, mixture.weights[stratum], rng)
