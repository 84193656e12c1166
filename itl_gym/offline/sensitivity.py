"""How strong an unrecorded cause would have to be to erase a gain: the marginal sensitivity model (Tan 2006).

The cause is new at each step, and multiplies the odds of an action by at most Γ. The steps in which an action was not
taken could then have had its outcomes reweighted by factors from 1/Γ to Γ. The worst such weighting lowers their mean
by (1 − 1/Γ) times its distance from the mean of the lowest 1/(1 + Γ) of them (Dorn and Guo 2023). These losses are
summed over the policy's visits, to first order.
"""

from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.offline.following import Following
from itl_gym.offline.held_out import action_ratios
from itl_gym.offline.interval import Interval
from itl_gym.offline.panel import Panel
from itl_gym.offline.practice import departs

ODDS_RATIOS = np.geomspace(1, 100, 400)


class Sensitivity(NamedTuple):
    """The odds ratios that would erase the estimated gain, and bring its interval to 0. Past 100, they are infinite."""

    estimate: float
    interval: float

    def __str__(self) -> str:
        estimate, interval = ("over 100" if np.isinf(ratio) else f"{ratio:.3g}" for ratio in self)
        to_doubt = f", or by {interval} to put it in doubt" if 1 < self.interval < np.inf else ""
        return (
            "An unrecorded cause that is new at each step would have to multiply the odds of an action by"
            f" {estimate} to erase the gain{to_doubt}. One that lasts through an episode could do so with less."
        )


def sensitivity(losses: Array, gain: Interval) -> Sensitivity:
    """Return what it would take to erase a gain, given the policy's `worst_losses`."""
    return Sensitivity(*(float(np.interp(each, losses, ODDS_RATIOS, right=np.inf)) for each in (gain.mean, gain.low)))


def worst_losses(panel: Panel, ours: Following, usual: Following) -> Array:
    """Return the most that a policy's gain over practice could be overstated, at each of the `ODDS_RATIOS`."""
    pairs, targets = panel.pairs, ours.targets(panel)
    counts, residuals = np.bincount(pairs)[pairs], panel.residuals(targets)
    changed = departs(ours.table, usual.table, panel.task)[panel.dataset.states]
    untaken = 1 - usual.table.ravel()[pairs]
    exposure = ours.step_weights(panel) * action_ratios(panel, ours.table, usual.table) * changed * untaken

    # Each pair has its own spread, and all share one shape, since few pairs have enough steps to show a tail.
    spreads = np.sqrt(panel.noise(targets))[pairs]
    shape = np.sort((residuals / spreads * np.sqrt(counts / np.maximum(counts - 1, 1)))[(exposure > 0) & (counts > 1)])
    shape = shape if len(shape) else np.array([-1.0, 1.0])
    shares = 1 / (1 + ODDS_RATIOS)
    tails = np.interp(shares, np.linspace(0, 1, len(shape) + 1), np.append(0, shape.cumsum()) / len(shape)) / shares
    return -(1 - 1 / ODDS_RATIOS) * tails * (exposure @ spreads)
