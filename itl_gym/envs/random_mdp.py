"""The random world of Benac et al. (2023), rebuilt from their description."""

import numpy as np

from itl_gym.core import FiniteMDP

DEFAULT_WORLD = 11
"""The first seed with the paper's 0, 3 and 6 stochastic-policy states at ε = 0, 3 and 4."""
MAX_STATES = 2000


def build(size: int = 15, actions: int = 6, world_seed: int = DEFAULT_WORLD) -> FiniteMDP:
    """Return `size` states and a terminal one. Each row is nearly flat or sharply skewed, with even odds."""
    if not 1 <= size <= MAX_STATES or actions < 1:
        raise ValueError(f"the size must be from 1 to {MAX_STATES} with at least one action, not {size} and {actions}")
    rng = np.random.default_rng(world_seed)
    n_states = size + 1
    concentrations = rng.choice([5.0, 0.08], size=(n_states, actions, 1))
    weights = rng.standard_gamma(concentrations, size=(n_states, actions, n_states))
    rewards = rng.uniform(0, size, size=(n_states, actions))
    rewards[size] = 0
    return FiniteMDP.from_arrays(weights / weights.sum(axis=2, keepdims=True), rewards, terminal=[size])
