"""Pictures of a model and its current state, as text and as pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from itl_gym.core import FiniteMDP, Task
from itl_gym.core.arrays import Array

_SHADES = " .:-=+*#"
_POOR, _RICH, _TERMINAL, _CURRENT = np.array([[238, 242, 247], [21, 101, 152], [60, 60, 60], [230, 85, 13]])


def cells(task: Task) -> Array:
    """Return `[rows, columns]` of state numbers, -1 where there is none.

    States with two coordinates are drawn as a map, the first running right and the second up.
    """
    if task.coordinates is not None and task.coordinates.shape[1] == 2:
        x, y = (np.unique(axis, return_inverse=True)[1] for axis in task.coordinates.T)
        if (x.max() + 1) * (y.max() + 1) <= 4 * task.n_states:
            grid = np.full((y.max() + 1, x.max() + 1), -1)
            grid[y, x] = np.arange(task.n_states)
            if np.sum(grid >= 0) == task.n_states:
                return grid[::-1]
    width = int(np.ceil(np.sqrt(task.n_states)))
    return np.pad(np.arange(task.n_states), (0, -task.n_states % width), constant_values=-1).reshape(-1, width)


def text(mdp: FiniteMDP, state: int) -> str:
    """Return a map on which denser marks are better rewards, X is terminal and @ is the current state."""
    marks = np.array([*(_SHADES[i] for i in np.rint(_richness(mdp) * (len(_SHADES) - 1)).astype(int)), " "])
    marks[:-1][mdp.task.terminal] = "X"
    if state >= 0:
        marks[state] = "@"
    return "".join(f"|{' '.join(row)}|\n" for row in marks[cells(mdp.task)])


def pixels(mdp: FiniteMDP, state: int) -> Array:
    """Return the same map as RGB: bluer is better, grey is terminal and orange is the current state."""
    colours = np.vstack([_POOR + _richness(mdp)[:, None] * (_RICH - _POOR), [255, 255, 255]]).astype(np.uint8)
    colours[:-1][mdp.task.terminal] = _TERMINAL
    if state >= 0:
        colours[state] = _CURRENT
    grid = cells(mdp.task)
    zoom = max(1, 336 // max(grid.shape))
    return colours[grid].repeat(zoom, axis=0).repeat(zoom, axis=1)


RENDERERS: dict[str, Callable[[FiniteMDP, int], Any]] = {"ansi": text, "rgb_array": pixels}


def checked_mode(mode: str | None) -> str | None:
    if mode is not None and mode not in RENDERERS:
        raise ValueError(f"render_mode must be one of {list(RENDERERS)}, not {mode!r}")
    return mode


def _richness(mdp: FiniteMDP) -> Array:
    best = mdp.expected_rewards.max(axis=1, where=mdp.task.allowed, initial=-np.inf)
    return (best - best.min()) / (np.ptp(best) or 1)
