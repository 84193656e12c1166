"""Disease progression under two drugs: section 6.1.1 and Table 1 of Xu et al. (2020)."""

from itl_gym.core import FiniteMDP
from itl_gym.envs.grid import grid_mdp

CHANCES = {
    "no drug": (0.7, 0.1, 0.05, 0.05, 0.1),
    "drug 1": (0.4, 0.1, 0.05, 0.35, 0.1),
    "drug 2": (0.4, 0.1, 0.35, 0.05, 0.1),
    "both drugs": (0.2, 0.1, 0.3, 0.3, 0.1),
}


def build(size: int = 21) -> FiniteMDP:
    """Return the grid of disease severity by comorbidity severity. Health, at (0, 0), pays most."""
    return grid_mdp(size, CHANCES, [(0, 0, 30)], spread=10)
