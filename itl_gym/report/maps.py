"""Policies and values drawn on a grid."""

from collections.abc import Mapping
from textwrap import fill

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from itl_gym.core import Policy, Task
from itl_gym.core.arrays import Array
from itl_gym.envs.rendering import cells
from itl_gym.report.plots import COLOURS, STYLE, legend_below, panel_grid

_COLUMNS = 6
_TITLE_WIDTH = 28


def has_map(task: Task) -> bool:
    """Whether the states lie on a plane, with few enough actions to tell apart by colour."""
    return task.coordinates is not None and task.coordinates.shape[1] == 2 and task.n_actions <= len(COLOURS)


@rc_context(STYLE)
def policy_maps(task: Task, policies: Mapping[str, Policy]) -> Figure:
    """Return one map for each policy, coloured by its likeliest action, and paler where that is less likely."""
    figure, grid = panel_grid(len(policies), _COLUMNS, (1.9, 2.0))
    for axes, (name, policy) in zip(grid, policies.items(), strict=True):
        table = policy.probabilities
        strength = (table.max(axis=1) - 1 / task.n_actions) / max(1 - 1 / task.n_actions, 0.5)
        colours = ListedColormap(COLOURS)(table.argmax(axis=1))
        colours[:, 3] = np.clip(0.1 + 0.9 * strength, 0, 1) * ~task.terminal
        axes.imshow(np.vstack([colours, np.zeros(4)])[cells(task)], interpolation="nearest")
        axes.set_title(fill(name, _TITLE_WIDTH), fontsize=8)
        axes.set_axis_off()
    legend_below(figure, {task.action_name(action): Patch(color=COLOURS[action]) for action in range(task.n_actions)})
    return figure


@rc_context(STYLE)
def value_maps(task: Task, values: Mapping[str, Array], *, label: str = "value") -> Figure:
    """Return one map for each array of `[S]` values, all on one colour scale."""
    figure, grid = panel_grid(len(values), _COLUMNS, (1.9, 2.0))
    finite = np.ma.masked_invalid(list(values.values()))
    for axes, (name, each) in zip(grid, values.items(), strict=True):
        image = axes.imshow(
            np.append(each, np.nan)[cells(task)], vmin=finite.min(), vmax=finite.max(), interpolation="nearest"
        )
        axes.set_title(fill(name, _TITLE_WIDTH), fontsize=8)
        axes.set_axis_off()
    figure.colorbar(image, ax=grid, label=label, location="bottom", shrink=0.4, aspect=40)
    return figure
