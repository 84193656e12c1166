"""Robot navigation: section 6.1.2 and Table 2 of Xu et al. (2020)."""

from itl_gym.core import FiniteMDP
from itl_gym.envs.grid import grid_mdp

CHANCES = {
    "down": (0.05, 0.05, 0.8, 0.05, 0.05),
    "right": (0.05, 0.05, 0.05, 0.05, 0.8),
    "up": (0.05, 0.8, 0.05, 0.05, 0.05),
    "left": (0.05, 0.05, 0.05, 0.8, 0.05),
}


def build(size: int = 21) -> FiniteMDP:
    """Return the grid with a reward one step inside each corner: 10 on the diagonal, and 1 off it."""
    far = size - 2
    return grid_mdp(size, CHANCES, [(1, 1, 10), (far, far, 10), (1, far, 1), (far, 1, 1)], spread=1)
