"""Finding the context that explains a log best, from several guesses at what it is."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.offline import checks, predictors
from itl_gym.offline.context.model import ContextModel
from itl_gym.offline.context.steps import Steps
from itl_gym.offline.dependence import indicators
from itl_gym.offline.panel import Panel, centred

MOST_HIDDEN, MOST_OBSERVED = 4, 6
"""The most values that a context has."""
MARGIN = 3.0
"""How far a model's log likelihood, less its parameters, must exceed the Markov one's for the log to prefer it."""


def best_context(steps: Steps, failed: Collection[str]) -> tuple[ContextModel, bool]:
    """Return the best model by Akaike's criterion, and whether the log prefers it to the Markov one.

    Contexts that can be seen, such as the step, compete too if the check that looks for them has `failed`.
    """
    panel, baseline = steps.panel, markov(steps).log_likelihood

    def score(model: ContextModel) -> float:
        return model.log_likelihood - model.parameters - baseline

    guesses = [guess for guess in _guesses(steps) if np.ptp(guess) > 0] or [np.arange(len(panel))]
    started = [ContextModel(steps, _levels(guess, 2)).improve(6) for guess in guesses]
    best = max(started, key=score)
    guess = guesses[started.index(best)]
    best.improve(20)
    for size in range(3, MOST_HIDDEN + 1):
        if score(best) < 0 or score(larger := ContextModel(steps, _levels(guess, size)).improve(30)) < score(best):
            break
        best = larger
    seen = [ContextModel(steps, _levels(each, MOST_OBSERVED), True).improve(5) for each in _visible(panel, failed)]
    best = max([best, *seen], key=score)
    return best, score(best) > MARGIN


def column_context(steps: Steps, names: Sequence[str]) -> ContextModel:
    """Return the model whose context is the outcome that some unused columns predict: their prognostic score."""
    panel = steps.panel
    left = panel.residuals(panel.rewards + panel.discount * steps.values[panel.successors])
    effects = np.zeros(len(panel))
    for name in names:
        cells = panel.columns[name]
        levels = _levels(cells, 12) if cells.dtype.kind == "f" else np.unique(cells, return_inverse=True)[1]
        effects += (np.bincount(levels, left - panel.residuals(effects)) / (np.bincount(levels) + 5))[levels]
    return ContextModel(steps, _levels(effects, MOST_OBSERVED), True).improve(5)


def markov(steps: Steps) -> ContextModel:
    """Return the model with one context, which is the logged frequencies."""
    return ContextModel(steps, np.zeros(len(steps.panel), int), True).improve(1)


def _guesses(steps: Steps) -> Iterator[Array]:
    """Yield scores whose high and low values may be different contexts."""
    panel = steps.panel
    luck = panel.residuals(panel.rewards + panel.discount * steps.values[panel.successors])
    taken = indicators(panel.dataset.actions)
    by_block = [_block_means(panel, centred(each, panel.dataset.states)) for each in taken]
    yield _block_means(panel, luck)
    yield max(by_block, key=np.var)
    # What earlier actions predict of the outcome, and the same for the last action alone.
    last = [np.nan_to_num(predictors.previous(panel, each)) for each in taken]
    for columns in (last + [predictors.lately(panel, each) for each in taken], last):
        design = np.column_stack(columns)
        yield design @ np.linalg.lstsq(np.apply_along_axis(panel.residuals, 0, design), luck)[0]
    yield 1.0 * (panel.stages if panel.times is None else panel.times)
    yield predictors.time_in_state(panel)


def _block_means(panel: Panel, values: Array) -> Array:
    return (np.bincount(panel.blocks, values) / np.bincount(panel.blocks))[panel.blocks]


def _visible(panel: Panel, failed: Collection[str]) -> Iterator[Array]:
    if checks.STEP in failed:
        yield 1.0 * panel.stages
    if checks.CALENDAR in failed and panel.times is not None:
        yield panel.times
    if checks.HISTORY in failed:
        yield predictors.previous(panel, 1.0 * panel.dataset.actions)
        yield predictors.time_in_state(panel)


def _levels(scores: Array, size: int) -> Array:
    """Return numbers from 0 for up to `size` bands of about equal shares. NaN is a band of its own."""
    distinct, codes = np.unique(scores, return_inverse=True)
    if len(distinct) <= size:
        return codes
    bands = np.nan_to_num(np.floor(predictors.quantile_ranks(1.0 * scores) * size), nan=size)
    return np.unique(bands, return_inverse=True)[1]
