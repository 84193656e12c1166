"""Wet Chicken (Hans and Udluft 2009), in the discrete form of Scholl et al. (2022)."""

import numpy as np

from itl_gym.core import FiniteMDP, Policy, Rewards

SIZE = 5
PADDLING = {"drift": (0, 0), "hold": (-1, 0), "paddle back": (-2, 0), "left": (0, -1), "right": (0, 1)}
LAPSE = 0.1


def build() -> FiniteMDP:
    """Return the river, with state `5x + y`. A step earns the new x, but past the last x the boat goes over a fall."""
    positions = np.stack(np.divmod(np.arange(SIZE * SIZE), SIZE), axis=1)
    transitions = np.zeros((len(positions), len(PADDLING), SIZE, SIZE))
    upper_edges = np.arange(SIZE) + 0.5  # of what rounds to each x
    for state, (x, y) in enumerate(positions):
        current = 0.6 * y
        turbulence = 3.5 - current
        for action, (along, across) in enumerate(PADDLING.values()):
            below = np.clip((upper_edges - (x + along + current - turbulence)) / (2 * turbulence), 0, 1)
            transitions[state, action, :, np.clip(y + across, 0, SIZE - 1)] = np.diff(below, prepend=0)
            transitions[state, action, 0, 0] += 1 - below[-1]
    return FiniteMDP.from_arrays(
        transitions.reshape(len(positions), len(PADDLING), -1),
        Rewards(np.zeros((len(positions), len(PADDLING))), np.append(positions[:, 0], 0)),
        initial=np.arange(len(positions)) == 0,
        action_labels=list(PADDLING),
        coordinates=positions,
    )


def behaviour() -> Policy:
    """Return the published rule of thumb: make for the middle of the river, but act at random one time in ten."""
    x, y = np.divmod(np.arange(SIZE * SIZE), SIZE)
    actions = np.select([x > 2, y < 2, y > 2], [2, 4, 3], x)
    return Policy((1 - LAPSE) * np.eye(len(PADDLING))[actions] + LAPSE / len(PADDLING))
