"""What recorded steps show about where episodes start and end."""

import numpy as np

from itl_gym.core import Dataset
from itl_gym.core.arrays import Array


def evident_terminals(dataset: Dataset, n_states: int) -> Array:
    """Return an `[S]` mask of the states that no step leaves, and every step into which ended its episode."""
    terminal = np.zeros(n_states, bool)
    terminal[dataset.next_states[dataset.terminated]] = True
    terminal[dataset.next_states[~dataset.terminated]] = False
    terminal[dataset.states] = False
    return terminal


def start_distribution(states: Array, episodes: Array, n_states: int, weights: Array | None = None) -> Array:
    """Return `[S]`: the share of episodes that start in each state, from rows in order of episode."""
    first = np.diff(episodes, prepend=-1) != 0
    counts = np.bincount(states[first], None if weights is None else weights[first], n_states)
    return counts / counts.sum()
