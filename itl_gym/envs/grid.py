"""What the two grids of Xu et al. (2020, section 6.1) share."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from itl_gym.core import FiniteMDP
from itl_gym.core.arrays import Array

MOVES = np.array([(0, 0), (0, 1), (0, -1), (-1, 0), (1, 0)])
"""The outcomes of a step, in the order of the paper's tables."""
MAX_SIZE = 1000


def grid_mdp(
    size: int,
    chances: Mapping[str, Sequence[float]],
    sources: Sequence[tuple[int, int, float]],
    spread: float,
) -> FiniteMDP:
    """Return an average-reward grid, with state `size·s₁ + s₂`, on which a move off the edge stays put.

    Args:
        chances: For each action, the probability of each of `MOVES`.
        sources: Positions and heights of rewards, which fall off as Gaussians of width `spread`.
    """
    if not 2 <= size <= MAX_SIZE:
        raise ValueError(f"a grid's size must be from 2 to {MAX_SIZE}, not {size}")
    n_states, n_actions = size * size, len(chances)
    positions = np.stack(np.divmod(np.arange(n_states), size), axis=1)
    landings = np.clip(positions[:, None] + MOVES, 0, size - 1) @ [size, 1]
    successors = np.repeat(landings[:, None], n_actions, axis=1)
    probabilities = np.broadcast_to(list(chances.values()), successors.shape)
    starts = np.arange(0, successors.size + 1, len(MOVES))
    return FiniteMDP.from_arrays(
        sparse.csr_array((probabilities.ravel(), successors.ravel(), starts), shape=(n_states * n_actions, n_states)),
        np.sum([height * _bump(positions - (x, y), spread) for x, y, height in sources], axis=0),
        criterion="average",
        action_labels=list(chances),
        coordinates=positions,
        successors=successors,
        groups=np.broadcast_to(np.arange(n_actions), (n_states, n_actions)),
    )


def _bump(offsets: Array, spread: float) -> Array:
    return np.exp(-(offsets**2).sum(axis=1) / (2 * spread**2)) / (spread * np.sqrt(2 * np.pi))
