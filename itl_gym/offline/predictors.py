"""What a log shows that its state may have left out. Each predictor is known before its step's outcome."""

from collections.abc import Iterator

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.offline.dependence import Dependence, earlier_mean, indicators
from itl_gym.offline.panel import Panel, earlier_sum

Predictors = Iterator[tuple[str, Array]]
LAGS = 12
REPEATED = "how often the same action was taken before"


def history(panel: Panel, outcomes: Dependence, values: Array) -> Predictors:
    """Earlier actions, states and outcomes. `values` are `[S + 1]`, and stand in for the states."""
    for taken in indicators(panel.dataset.actions):
        yield "the previous action", previous(panel, taken)
        yield "how often an action was taken lately", lately(panel, taken)
    yield "the previous state", previous(panel, values[panel.dataset.states])
    yield "the recent states", lately(panel, values[panel.dataset.states])
    yield "the time spent in the state", np.log1p(time_in_state(panel))
    for surprise in outcomes.surprises:
        yield "the previous step's outcome", previous(panel, surprise)


def delays(panel: Panel) -> Predictors:
    """Each of the actions before the last."""
    for taken in indicators(panel.dataset.actions):
        for lag in range(2, LAGS + 1):
            yield f"the action {lag} steps earlier", previous(panel, taken, lag)


def repetition(panel: Panel) -> Predictors:
    """An action's earlier use, in the steps that take it again, since its effect may wear off or build up."""
    for taken in indicators(panel.dataset.actions, every=True):
        for decay in (0.5, 0.95):
            yield REPEATED, np.where(taken, earlier_sum(taken, panel.same_episode, decay), np.nan)


def unit(panel: Panel, outcomes: Dependence, choices: Dependence) -> Predictors:
    """What is peculiar to an episode's earlier outcomes and actions."""
    for name, surprises in (("outcomes", outcomes.surprises), ("actions", choices.surprises)):
        for surprise in surprises:
            yield f"the unit's earlier {name}", earlier_mean(surprise, panel.dataset.episodes)


def clock(name: str, times: Array, outcomes: Dependence) -> Predictors:
    """Trends in time, and what is peculiar to single periods, such as the last."""
    if np.ptp(times) == 0:
        return
    yield from curves(name, times)
    yield name, 1.0 * (times == times.max())
    periods = np.unique(times, return_inverse=True)[1]
    for surprise in outcomes.surprises:
        yield name, earlier_mean(surprise, periods * min(periods.max() + 1, 100) // (periods.max() + 1))


def column(name: str, cells: Array, outcomes: Dependence) -> Predictors:
    """A column of categories, or of numbers with NaN for empty cells."""
    if cells.dtype.kind == "f":
        yield from curves(name, cells)
        yield name, 1.0 * np.isnan(cells)
        distinct, cells = np.unique(cells, return_inverse=True)
        if not np.all(distinct[np.isfinite(distinct)] % 1 == 0):  # whole numbers may well be codes
            return
    yield from outcomes.categories(name, cells)


def curves(name: str, numbers: Array) -> Predictors:
    ranks = quantile_ranks(numbers) - 0.5
    yield name, ranks
    yield name, ranks**2


def quantile_ranks(numbers: Array) -> Array:
    """Return each number's mid-rank, from 0 to 1; NaN stays."""
    known = np.sort(numbers[~np.isnan(numbers)])
    places = np.searchsorted(known, numbers, "left") + np.searchsorted(known, numbers, "right")
    return np.where(np.isnan(numbers), np.nan, places / max(2 * len(known), 1))


def previous(panel: Panel, values: Array, lag: int = 1) -> Array:
    """Return the value so many steps earlier; NaN if the log does not show that step."""
    return np.where(earlier_sum(np.ones(len(panel)), panel.follows) >= lag, np.roll(values, lag), np.nan)


def lately(panel: Panel, values: Array) -> Array:
    """Return a moving sum of the episode's earlier values, about their overall mean."""
    return earlier_sum(values - values.mean(), panel.same_episode, 0.8)


def time_in_state(panel: Panel) -> Array:
    return earlier_sum(np.ones(len(panel)), panel.follows & (np.diff(panel.dataset.states, prepend=-1) == 0))
