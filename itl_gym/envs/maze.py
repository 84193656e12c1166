"""The maze on which SPIBB was introduced (Laroche et al. 2019)."""

import numpy as np

from itl_gym.core import FiniteMDP, Policy, Rewards
from itl_gym.envs.behaviours import boltzmann_worth

SIZE = 5
MOVES = {"up": (0, 1), "right": (1, 0), "down": (0, -1), "left": (-1, 0)}
BY_QUARTER_TURNS = (0.75, 0.1, 0.05, 0.1)
"""The probability of going the chosen way, to one side, backwards and to the other side."""
WALLS = ({2, 3}, {7, 8}, {12, 13}, {13, 14}, {18, 19})
BEHAVIOUR_VALUE = 0.402250
"""The value of the published behaviour."""


def build() -> FiniteMDP:
    """Return the maze, with state `x + 5y`. Episodes start in the first state, and earn 1 on entering the last."""
    n_states, n_actions = SIZE * SIZE, len(MOVES)
    states = np.arange(n_states)
    positions = np.stack([states % SIZE, states // SIZE], axis=1)
    transitions = np.zeros((n_states, n_actions, n_states))
    for state, position in enumerate(positions):
        for direction, move in enumerate(MOVES.values()):
            landing = int(np.clip(position + move, 0, SIZE - 1) @ [1, SIZE])
            probabilities = np.roll(BY_QUARTER_TURNS, direction)
            transitions[state, :, state if {state, landing} in WALLS else landing] += probabilities
    return FiniteMDP.from_arrays(
        transitions,
        Rewards(np.zeros((n_states, n_actions)), np.arange(n_states + 1) == n_states - 1),
        initial=states == 0,
        terminal=[n_states - 1],
        action_labels=list(MOVES),
        coordinates=positions,
    )


def behaviour() -> Policy:
    """Return the Boltzmann expert who is worth as much as the published behaviour."""
    return boltzmann_worth(build(), BEHAVIOUR_VALUE)
